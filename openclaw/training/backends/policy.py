"""The model that both backends train: a frozen base with a LoRA adapter."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import cast

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from torch.distributed.tensor import DTensor
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle
from transformers.modeling_layers import GradientCheckpointingLayer

from openclaw.config import Config
from openclaw.model.cpu_linear import frozen_linear
from openclaw.model.loading import load_model
from openclaw.training.backends.base import Checkpoint
from openclaw.training.backends.packing import Pack
from openclaw.training.backends.prefix_groups import Prefix, enable_sharing

log = logging.getLogger(__name__)


class Policy(nn.Module):
    """The model being trained. Its forward pass returns hidden states, and `logprobs` applies the head.

    The head is applied to a few positions at a time, so a reply is held as hidden states, which are a
    hundredth of the size of its logits. The old policy and the teacher are held the same way, since the head
    is frozen and so the same for all three.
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
        self._freezing: RemovableHandle | None = None
        self.can_share = enable_sharing(base)
        if not self.can_share:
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

    def checkpoint(self, optimizer: Optimizer) -> Checkpoint:
        """A copy of the adapter and of its optimizer state, on the CPU. Under FSDP, of this rank's shard."""
        adapter, config = self.adapter(), self.model.peft_config["default"].to_dict()
        return Checkpoint(
            config | {"base_model_name_or_path": self._name, "inference_mode": True},
            {name: _shard(parameter).to("cpu", copy=True) for name, parameter in adapter.items()},
            {
                f"{name}/{moment}": _shard(value).to("cpu", copy=True)
                for name, parameter in adapter.items()
                for moment, value in optimizer.state[parameter].items()
            },
        )

    def restore(self, state: Checkpoint, optimizer: Optimizer) -> None:
        """Load what `checkpoint` returned into the adapter and the optimizer."""
        adapter = self.adapter()
        for name, parameter in adapter.items():
            _shard(parameter).copy_(state.adapter[name])
        optimizer.state.clear()
        for key, value in state.optimizer.items():
            name, moment = key.split("/")
            held = torch.empty_like(adapter[name] if value.ndim else value)  # AdamW's step stays on the CPU
            _shard(held).copy_(value)
            optimizer.state[adapter[name]][moment] = held

    def freeze(self, depth: float) -> None:
        """From now on, give no gradient to this share of the layers, counted from the input."""
        if self._freezing:
            self._freezing.remove()
        if frozen := int(len(self._layers) * depth):
            self._freezing = self._layers[frozen].register_forward_pre_hook(_without_gradient)

    def forward(self, prompt_ids: list[int], reply_ids: list[int], prefix: Prefix | None = None) -> Tensor:
        """The hidden states that predict each token of the reply.

        With a `prefix`, the tokens that it covers are not computed again.
        """
        ids = prompt_ids + reply_ids[:-1]
        if prefix is None:
            return self._run(ids, 0, len(reply_ids))
        return self._run(ids, prefix.length, len(reply_ids), attend=prefix.attend)

    def forward_pack(self, pack: Pack) -> Tensor:
        """The hidden states that predict the replies of a pack, one after another. It needs `can_share`."""
        for layer in self._layers:
            layer.training = len(pack.ids) > self._checkpoint_above
        ids, positions, rows = (
            torch.tensor(each, device=self.device) for each in (pack.ids, pack.positions, pack.outputs)
        )
        hidden_1TD: Tensor = self.model(
            ids[None], position_ids=positions[None], logits_to_keep=rows, use_cache=False, attend=pack.attend
        ).logits
        return hidden_1TD[0]

    def shares(self, prefix_ids: list[int]) -> bool:
        """Whether this prefix gets a forward pass of its own, for several turns to share."""
        return self.can_share and bool(prefix_ids)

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
        """Run as the base model inside the block: the adapter is off, and no gradient is kept."""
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
        """Split a reply's positions into slices of at most `train.logit_chunk`."""
        return [
            slice(start, min(start + self._chunk, positions)) for start in range(0, positions, self._chunk)
        ]

    def logprobs(self, hidden_TD: Tensor) -> Tensor:
        """Log-probabilities over the whole vocabulary. They are large, so pass one chunk at a time."""
        logits_TV = frozen_linear(hidden_TD, self.head.weight, self.head.bias).float()
        if logits_TV.requires_grad and logits_TV.is_cpu:
            logits_TV.register_hook(_without_denormals)  # type: ignore[no-untyped-call]
        return (self._cap * (logits_TV / self._cap).tanh() if self._cap else logits_TV).log_softmax(-1)

    @torch.no_grad()
    def token_logprobs(self, hidden_TD: Tensor, reply_ids: list[int]) -> Tensor:
        """The log-probability of each of the reply's tokens, from its hidden states."""
        tokens_T1 = torch.tensor(reply_ids, device=self.device)[:, None]
        parts = [self.logprobs(hidden_TD[at]).gather(-1, tokens_T1[at]) for at in self.chunks(len(reply_ids))]
        return torch.cat(parts)[:, 0]

    @torch.no_grad()
    def score(self, prompt_ids: list[int], reply_ids: list[int], *, frozen: bool = False) -> list[float]:
        """Score a reply token by token, with the adapter or, if `frozen`, with the base alone."""
        with self.frozen() if frozen else nullcontext():
            return self.token_logprobs(self(prompt_ids, reply_ids), reply_ids).tolist()


def _shard(tensor: Tensor) -> Tensor:
    """A view of the part that this rank holds, which without FSDP is the whole tensor."""
    tensor = tensor.detach()
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def _without_gradient(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """End the backward pass at a layer's input."""
    return inputs[0].detach(), *inputs[1:]


def _without_denormals(gradient_TV: Tensor) -> Tensor:
    """Round tiny gradients to 0. Intel's cores multiply denormal numbers many times slower."""
    return nn.functional.hardshrink(gradient_TV, 1e-25)
