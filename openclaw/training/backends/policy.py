"""The one forward pass: a frozen model under a LoRA adapter, with logits for reply positions only."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from openclaw.config import Config
from openclaw.model.cpu_linear import frozen_linear
from openclaw.model.loading import load_model
from openclaw.records import Json
from openclaw.training.backends.prefix_groups import Prefix, enable_sharing

log = logging.getLogger(__name__)


class Policy(nn.Module):
    """The model's output head is taken out and applied apart, a few positions at a time.

    A reply is then held as hidden states, which are a hundredth of the size of its logits. That goes for the
    old policy and the teacher too, since the head is frozen and so the same for all three.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._name = config.model.name
        self._chunk = config.train.logit_chunk
        self._checkpoint_above = config.train.checkpoint_above
        base = load_model(config.model, nf4=config.train.quantize == "nf4")
        self.head = base.get_output_embeddings()  # type: ignore[no-untyped-call]
        base.set_output_embeddings(nn.Identity())  # type: ignore[no-untyped-call]
        self._cap: float | None = getattr(base.config, "final_logit_softcapping", None)
        if self._cap:  # Gemma's, which belongs after the head
            base.config.final_logit_softcapping = None
        base.gradient_checkpointing_enable({"use_reentrant": False})  # type: ignore[no-untyped-call]
        base.disable_input_require_grads()  # type: ignore[no-untyped-call]
        self._layers = [layer for layer in base.modules() if isinstance(layer, GradientCheckpointingLayer)]
        self._can_share = enable_sharing(base)
        if not self._can_share:
            log.warning(
                "%s cannot share a prefix between turns, so each is computed whole.", type(base).__name__
            )
        projections = {
            name.rpartition(".")[2] for name, layer in base.named_modules() if isinstance(layer, nn.Linear)
        }
        lora = config.train.lora
        adapter = LoraConfig(
            r=lora.rank, lora_alpha=lora.alpha, target_modules=sorted(projections), task_type="CAUSAL_LM"
        )
        torch.manual_seed(config.train.seed)
        self.model = cast(PeftModel, get_peft_model(base, adapter))
        self.eval()

    @property
    def device(self) -> torch.device:
        return cast(torch.device, self.head.weight.device)

    def adapter(self) -> dict[str, nn.Parameter]:
        """The trained parameters, by the names that PEFT saves them under."""
        return {
            name.replace(".default", ""): p for name, p in self.model.named_parameters() if "lora_" in name
        }

    def adapter_config(self) -> Json:
        saved: Json = self.model.peft_config["default"].to_dict()
        return saved | {"base_model_name_or_path": self._name, "inference_mode": True}

    def forward(self, prompt_ids: list[int], reply_ids: list[int], prefix: Prefix | None = None) -> Tensor:
        """The hidden states that predict each token of the reply. `prefix` stands for the prompt's start."""
        ids = prompt_ids + reply_ids[:-1]
        if prefix is None:
            return self._run(ids, 0, len(reply_ids))
        return self._run(ids, prefix.length, len(reply_ids), attend=prefix.attend)

    def shares(self, prefix_ids: list[int]) -> bool:
        return self._can_share and bool(prefix_ids)

    def compute_prefix(self, prefix_ids: list[int], *, sharded: bool = False) -> Prefix | None:
        """Compute what several prompts start with. None if there is nothing to share."""
        if not self.shares(prefix_ids):
            return None
        prefix = Prefix(len(prefix_ids), len(self._layers))
        output = self._run(prefix_ids, 0, 1, attend=prefix.record)
        prefix.output = output if sharded else None
        return prefix

    def _run(self, ids: list[int], start: int, outputs: int, **options: object) -> Tensor:
        for layer in self._layers:  # the layer's own flag only: dropout stays off
            layer.training = torch.is_grad_enabled() and len(ids) > self._checkpoint_above
        if start:
            options["position_ids"] = torch.arange(start, len(ids), device=self.device)[None]
        tokens = torch.tensor([ids[start:]], device=self.device)
        hidden_1TD: Tensor = self.model(tokens, logits_to_keep=outputs, use_cache=False, **options).logits
        return hidden_1TD[0].clone()  # a view would keep the whole prompt's states alive

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Be the base model: the same weights with the adapter off, and no gradient."""
        layers = [layer for layer in self.model.modules() if isinstance(layer, LoraLayer)]
        # PEFT's own switch also flips `requires_grad`, which sharded parameters must keep.
        for layer in layers:
            layer._disable_adapters = True
        try:
            with torch.no_grad():
                yield
        finally:
            for layer in layers:
                layer._disable_adapters = False

    def chunks(self, positions: int) -> list[slice]:
        return [
            slice(start, min(start + self._chunk, positions)) for start in range(0, positions, self._chunk)
        ]

    def logprobs(self, hidden_TD: Tensor) -> Tensor:
        """Over the whole vocabulary, so call it on one chunk at a time."""
        logits_TV = frozen_linear(hidden_TD, self.head.weight, self.head.bias).float()
        if logits_TV.requires_grad and logits_TV.is_cpu:
            logits_TV.register_hook(_without_denormals)  # type: ignore[no-untyped-call]
        return (self._cap * (logits_TV / self._cap).tanh() if self._cap else logits_TV).log_softmax(-1)

    @torch.no_grad()
    def token_logprobs(self, hidden_TD: Tensor, reply_ids: list[int]) -> Tensor:
        tokens_T1 = torch.tensor(reply_ids, device=self.device)[:, None]
        parts = [self.logprobs(hidden_TD[at]).gather(-1, tokens_T1[at]) for at in self.chunks(len(reply_ids))]
        return torch.cat(parts)[:, 0]

    @torch.no_grad()
    def score(self, prompt_ids: list[int], reply_ids: list[int]) -> list[float]:
        return self.token_logprobs(self(prompt_ids, reply_ids), reply_ids).tolist()


def _without_denormals(gradient_TV: Tensor) -> Tensor:
    """Most tokens are all but impossible, and Intel's cores multiply such small numbers many times slower."""
    return nn.functional.hardshrink(gradient_TV, 1e-25)
