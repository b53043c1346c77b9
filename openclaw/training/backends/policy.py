"""The model that both backends train, and its forward pass. `policies` says which weights change."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import cast

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor
from torch.nn.utils import get_total_norm
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle
from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from openclaw.config import Config
from openclaw.training.backends.base import Checkpoint
from openclaw.training.backends.packing import Pack
from openclaw.training.backends.prefix_groups import Prefix, enable_sharing

log = logging.getLogger(__name__)


class Policy(nn.Module, ABC):
    """The model being trained. Its forward pass returns hidden states, and `logprobs` applies a head.

    The head is applied to a few positions at a time, so a reply is held as hidden states, which are a
    hundredth of the size of its logits. The old policy and the teacher are held the same way, each with the
    head that it had.
    """

    model: nn.Module
    """What holds the trained parameters, and is sharded under FSDP."""

    def __init__(self, config: Config, base: PreTrainedModel) -> None:
        super().__init__()
        self._chunk = config.train.logit_chunk
        self._checkpoint_above = config.train.checkpoint_above
        self._cap: float | None = getattr(base.config.get_text_config(), "final_logit_softcapping", None)
        self.loss_scale = 256.0 if config.model.dtype == "float16" else 1.0
        """Without it, small gradients would round to 0 on their way through float16 layers."""
        self.head = self.base_head = self.old_head = take_head(base)
        base.gradient_checkpointing_enable({"use_reentrant": False})  # type: ignore[no-untyped-call]
        base.disable_input_require_grads()  # type: ignore[no-untyped-call]
        self._layers = [layer for layer in base.modules() if isinstance(layer, GradientCheckpointingLayer)]
        self._freezing: RemovableHandle | None = None
        self.can_share = enable_sharing(base)
        if not self.can_share:
            log.warning(
                "%s cannot share a prefix between turns, so each is computed whole.", type(base).__name__
            )

    @abstractmethod
    def trained(self) -> dict[str, nn.Parameter]:
        """The trained parameters, by their names in a checkpoint."""

    @abstractmethod
    def _checkpoint_of(self, weights: dict[str, Tensor], optimizer: dict[str, Tensor]) -> Checkpoint:
        """A copy of these tensors on the CPU."""

    @abstractmethod
    def _as_base(self) -> AbstractContextManager[None]:
        """Inside the block, `_decode` gives the base model's hidden states."""

    @abstractmethod
    def _decode(self, ids_1T: Tensor, **options: object) -> Tensor:
        """The hidden states at the positions that `logits_to_keep` names."""

    @abstractmethod
    def _logits(self, hidden_TD: Tensor, head: nn.Linear) -> Tensor: ...

    def remember_head(self) -> None:
        """Make `old_head` what `head` is now. One that is not trained always is."""

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def checkpoint(self, optimizer: Optimizer) -> Checkpoint:
        """A copy of the trained weights and of their optimizer state. Under FSDP, of this rank's shard."""
        trained = self.trained()
        return self._checkpoint_of(
            {name: _shard(parameter) for name, parameter in trained.items()},
            {
                f"{name}/{moment}": _shard(value)
                for name, parameter in trained.items()
                for moment, value in optimizer.state.get(parameter, {}).items()
            },
        )

    def restore(self, state: Checkpoint, optimizer: Optimizer) -> None:
        """Load what `checkpoint` returned into the weights and the optimizer."""
        trained = self.trained()
        for name, parameter in trained.items():
            _shard(parameter).copy_(state.weights[name])
        optimizer.state.clear()
        for key, value in state.optimizer.items():
            name, moment = key.split("/")
            held = torch.empty_like(trained[name] if value.ndim else value)  # AdamW's step stays on the CPU
            _shard(held).copy_(value)
            optimizer.state[trained[name]][moment] = held

    def clip_gradient(self, limit: float) -> float:
        """Undo `loss_scale`, and shorten the gradient to at most `limit`. Returns its norm before that."""
        gradients = [each.grad for each in self.trained().values() if each.grad is not None]
        sharded = [each for each in gradients if isinstance(each, DTensor)]
        norm = float(get_total_norm([each for each in gradients if not isinstance(each, DTensor)]))
        if sharded:
            norm = math.hypot(norm, float(cast(DTensor, get_total_norm(sharded)).full_tensor()))
        norm /= self.loss_scale
        if (factor := min(1, limit / (norm + 1e-6)) / self.loss_scale) != 1:
            for gradient in gradients:
                _shard(gradient).mul_(factor)
        return norm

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
        return self._decode(ids[None], position_ids=positions[None], logits_to_keep=rows, attend=pack.attend)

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
        hidden_TD = self._decode(tokens, logits_to_keep=outputs, **options)
        return hidden_TD.clone()  # a view would keep the whole prompt's states alive

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Run as the base model inside the block, and keep no gradient."""
        with self._as_base(), torch.no_grad():
            yield

    def chunks(self, positions: int) -> list[slice]:
        """Split a reply's positions into slices of at most `train.logit_chunk`."""
        return [
            slice(start, min(start + self._chunk, positions)) for start in range(0, positions, self._chunk)
        ]

    def logprobs(self, hidden_TD: Tensor, head: nn.Linear) -> Tensor:
        """Log-probabilities over the whole vocabulary. They are large, so pass one chunk at a time."""
        logits_TV = self._logits(hidden_TD, head).float()
        if logits_TV.requires_grad and logits_TV.is_cpu:
            logits_TV.register_hook(_without_denormals)  # type: ignore[no-untyped-call]
        return (self._cap * (logits_TV / self._cap).tanh() if self._cap else logits_TV).log_softmax(-1)

    @torch.no_grad()
    def token_logprobs(self, hidden_TD: Tensor, reply_ids: list[int], head: nn.Linear) -> Tensor:
        """The log-probability of each of the reply's tokens, from its hidden states."""
        tokens_T1 = torch.tensor(reply_ids, device=self.device)[:, None]
        parts = [
            self.logprobs(hidden_TD[at], head).gather(-1, tokens_T1[at]) for at in self.chunks(len(reply_ids))
        ]
        return torch.cat(parts)[:, 0]

    @torch.no_grad()
    def score(self, prompt_ids: list[int], reply_ids: list[int], *, frozen: bool = False) -> list[float]:
        """Score a reply token by token, as trained or, if `frozen`, as the base."""
        with self.frozen() if frozen else nullcontext():
            return self.token_logprobs(
                self(prompt_ids, reply_ids), reply_ids, self.base_head if frozen else self.head
            ).tolist()


def take_head(model: PreTrainedModel) -> nn.Linear:
    """Remove the model's head, and Gemma's cap after it, so that its `logits` are hidden states."""
    head: nn.Linear = model.get_output_embeddings()  # type: ignore[no-untyped-call]
    model.set_output_embeddings(nn.Identity())  # type: ignore[no-untyped-call]
    if getattr(text := model.config.get_text_config(), "final_logit_softcapping", None):
        text.final_logit_softcapping = None
    return head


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
