"""One forward pass for many sequences, each with its own KV cache and LoRA adapter."""

import threading
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

from openclaw.config.serving import ModelConfig
from openclaw.engine.builtin.batch import Batch, Segment
from openclaw.engine.builtin.dense import DenseDecoder
from openclaw.engine.builtin.lora import LoraLayers
from openclaw.errors import UserError
from openclaw.model.loading import load_model
from openclaw.model.support import unusual_attention

_ATTENTION = "openclaw_packed"
_CHECKED_TOKENS = 56
"""Enough to reach every kernel, so that no request waits for one to be compiled."""


class PackedModel:
    """Runs a Transformers model on a `Batch`: by `DenseDecoder`, or else by replacing its attention."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._device, self._dtype = model.device, cast(torch.dtype, model.config.dtype)
        config = model.config.get_text_config()
        heads = config.num_attention_heads
        self._layers: int = config.num_hidden_layers
        self._kv_heads: int = getattr(config, "num_key_value_heads", None) or heads
        self._head_size: int = getattr(config, "head_dim", None) or config.hidden_size // heads
        self.vocab_size: int = config.vocab_size
        self.bytes_per_token = self.new_kv(1).nbytes
        self.lora = LoraLayers(model)
        self._dense = DenseDecoder.of(model)
        self._switch_attention()

    def twin(self, source: str) -> "PackedModel":
        """The model in another folder, on the same device and in the same type."""
        place = {"device": self._device.type, "dtype": str(self._dtype).removeprefix("torch.")}
        return PackedModel(load_model(ModelConfig.model_validate({"name": source} | place), may_compact=True))

    def new_kv(self, tokens: int) -> Tensor:
        """An empty KV cache for one sequence of `tokens` positions."""
        shape = (self._layers, 2, self._kv_heads, tokens, self._head_size)
        return torch.empty(shape, dtype=self._dtype, device=self._device)

    @torch.inference_mode()
    def logprobs(
        self, segments: Sequence[Segment], interrupt: threading.Event | None = None
    ) -> Sequence[Tensor]:
        """Run one pass. Returns each segment's log-probabilities, [outputs, vocabulary], on the CPU.

        Adjacent segments with the same adapter share one matrix product, so sort them by adapter. If
        `interrupt` is set meanwhile, it raises `Preempted`.
        """
        batch = Batch(segments, interrupt)
        logits = self._dense.logits(batch) if self._dense else self._logits(batch)
        return torch.split(logits.float().log_softmax(-1).cpu(), [one.outputs for one in segments])

    def offload(self) -> None:
        nn.Module.to(self._model, "cpu")
        if self._device.type == "cuda":
            torch.cuda.empty_cache()

    def reload(self) -> None:
        nn.Module.to(self._model, self._device)

    def _logits(self, batch: Batch) -> Tensor:
        with self.lora.applying(batch.spans()):
            logits: Tensor = self._model(
                input_ids=self._tensor([batch.ids]),
                position_ids=self._tensor([batch.positions]),
                logits_to_keep=self._tensor(batch.wanted or [0]),
                use_cache=False,
                packed=batch,
            ).logits
        return logits[0, : len(batch.wanted)]

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self._device)

    @torch.inference_mode()
    def _switch_attention(self) -> None:
        """Install packed attention, and refuse the model if its output on a few tokens is not the same."""
        feature = unusual_attention(self._model.config.get_text_config().to_dict())
        refusal = UserError(
            f"The built-in engine cannot serve {type(self._model).__name__}: it needs plain attention in "
            "every layer, as Llama and Qwen3 have. Use engine.kind=vllm, or another model."
        )
        if feature:
            raise refusal
        *start, a, b, c, d = ids = list(range(10, 10 + _CHECKED_TOKENS))
        plain = self._model(input_ids=self._tensor([ids]), use_cache=False, logits_to_keep=4).logits[0]
        AttentionInterface.register(_ATTENTION, _attend)
        self._model.set_attn_implementation(_ATTENTION)
        kv, other = self.new_kv(len(ids)), Segment([1], 0, self.new_kv(1))
        try:
            self.logprobs([Segment(start, 0, kv)])
            _, three = self.logprobs([other, Segment([a, b, c], len(start), kv, outputs=3)])
            (last,) = self.logprobs([Segment([d], len(ids) - 1, kv)])
        except (RuntimeError, TypeError, IndexError, AttributeError) as error:
            raise refusal from error
        gap = (torch.cat([three, last]) - plain.float().log_softmax(-1).cpu()).abs().mean()
        if not gap < (1e-3 if self._dtype == torch.float32 else 0.5):
            raise refusal


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed: Batch,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """The attention function that is registered with Transformers."""
    packed.give_way()
    kv = torch.cat([key, value])
    parts = [part.attend(module.layer_idx, query, kv, scaling, sliding_window) for part in packed.parts]
    return torch.cat([part.transpose(1, 2) for part in parts], dim=1), None
