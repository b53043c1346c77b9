"""The one forward pass: a frozen model under a LoRA adapter, with logits for reply positions only."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from openclaw.config import Config
from openclaw.modeling import frozen_linear, load_model
from openclaw.records import Json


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
        self.head = base.get_output_embeddings()
        base.set_output_embeddings(nn.Identity())  # type: ignore[no-untyped-call]
        base.gradient_checkpointing_enable({"use_reentrant": False})  # type: ignore[no-untyped-call]
        base.disable_input_require_grads()  # type: ignore[no-untyped-call]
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

    def forward(self, prompt_ids: list[int], reply_ids: list[int]) -> Tensor:
        """The hidden states that predict each token of the reply."""
        ids = torch.tensor([prompt_ids + reply_ids[:-1]], device=self.device)
        for layer in self.model.modules():
            if isinstance(layer, GradientCheckpointingLayer):  # the layer's own flag only: dropout stays off
                layer.training = torch.is_grad_enabled() and ids.shape[1] > self._checkpoint_above
        hidden_TD: Tensor = self.model(input_ids=ids, logits_to_keep=len(reply_ids), use_cache=False).logits[
            0
        ]
        return hidden_TD

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Be the base model: the same weights with the adapter off, and no gradient."""
        layers = [layer for layer in self.model.modules() if isinstance(layer, LoraLayer)]
        for (
            layer
        ) in layers:  # PEFT's own switch also flips `requires_grad`, which sharded parameters must keep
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
        return frozen_linear(hidden_TD, self.head.weight, self.head.bias).float().log_softmax(-1)

    @torch.no_grad()
    def token_logprobs(self, hidden_TD: Tensor, reply_ids: list[int]) -> Tensor:
        tokens_T1 = torch.tensor(reply_ids, device=self.device)[:, None]
        parts = [self.logprobs(hidden_TD[at]).gather(-1, tokens_T1[at]) for at in self.chunks(len(reply_ids))]
        return torch.cat(parts)[:, 0]

    @torch.no_grad()
    def score(self, prompt_ids: list[int], reply_ids: list[int]) -> list[float]:
        return self.token_logprobs(self(prompt_ids, reply_ids), reply_ids).tolist()
