"""One forward pass for many sequences, packed end to end in a single row, each with its own LoRA adapter.

The linear layers see all tokens at once, which is what makes a batch cheap. Attention is done for each
sequence against its own KV cache, so nothing is padded and no cache is copied between steps.
"""

import json
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from openclaw.config.serving import ModelConfig
from openclaw.engine.protocol import EngineError
from openclaw.errors import UserError
from openclaw.model.cpu_linear import FrozenLinear
from openclaw.model.loading import attention, load_model
from openclaw.model.support import unusual_attention

_ATTENTION = "openclaw_packed"
_PEFT_PREFIX = "base_model.model."


@dataclass(frozen=True, eq=False)
class Adapter:
    """A LoRA adapter's weights. Compared by identity, so a reused name shares no cached prefixes."""

    folder: Path
    factors: dict[str, tuple[Tensor, Tensor]]
    """For each layer, `down` [in, rank] and `up` [rank, out], in float32, with the scale in `up`."""


class LoraLayers:
    """Applies adapters by a hook on every linear layer."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._adapters: Sequence[Adapter | None] = ()
        self._rows: list[int] = []
        head = model.get_output_embeddings()  # type: ignore[no-untyped-call]
        self._layers = {
            name: layer
            for name, layer in model.named_modules()
            if isinstance(layer, nn.Linear) and layer is not head
        }
        for name, layer in self._layers.items():
            layer.register_forward_hook(partial(self._add_updates, name))

    @contextmanager
    def applying(self, spans: Sequence[tuple[Adapter | None, int]]) -> Iterator[None]:
        """For one pass. `spans` covers all its rows in order: an adapter, and how many rows are its."""
        if any(adapter for adapter, _ in spans):
            self._adapters, self._rows = [adapter for adapter, _ in spans], [rows for _, rows in spans]
        try:
            yield
        finally:
            self._adapters = ()

    def read(self, folder: Path) -> Adapter:
        """Read an adapter in PEFT's format. It is refused unless every tensor matches a layer."""
        try:
            settings = json.loads((folder / "adapter_config.json").read_text())
            tensors = load_file(folder / "adapter_model.safetensors")
            rank = settings["r"]
            scale = settings["lora_alpha"] / (math.sqrt(rank) if settings.get("use_rslora") else rank)
        except FileNotFoundError as error:
            raise EngineError(f"There is no adapter in {folder}.", status=404) from error
        except (OSError, ValueError, LookupError, TypeError, ZeroDivisionError, SafetensorError) as error:
            raise EngineError(f"The adapter in {folder} cannot be read: {error}", status=400) from error
        if settings.get("alpha_pattern"):
            raise EngineError("Adapters with an alpha_pattern are not supported.", status=400)
        factors = {}
        for name, layer in self._layers.items():
            down, up = (tensors.pop(f"{_PEFT_PREFIX}{name}.lora_{part}.weight", None) for part in "AB")
            if down is None and up is None:
                continue
            shapes = (rank, layer.in_features), (layer.out_features, rank)
            if down is None or up is None or (down.shape, up.shape) != shapes:
                raise EngineError(f"The adapter does not fit this model's {name}.", status=400)
            place = layer.weight.device, torch.float32
            factors[name] = (
                down.T.to(*place, copy=True).contiguous(),  # a copy, because the file is only mapped
                (up.T.to(*place) * scale).contiguous(),
            )
        if tensors or not factors:
            unmatched = min(tensors, default="an empty file")
            raise EngineError(
                f"The adapter matches no linear projection of this model: {unmatched}", status=400
            )
        return Adapter(folder, factors)

    def _add_updates(self, name: str, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        """With an adapter for each row, the cost is in the number of calls, so each gets only two."""
        if not self._adapters:
            return
        xs = inputs[0].reshape(-1, inputs[0].shape[-1]).float().split_with_sizes(self._rows)
        ys = output.view(-1, output.shape[-1]).split_with_sizes(self._rows)
        is_float32 = output.dtype == torch.float32
        for adapter, x, y in zip(self._adapters, xs, ys, strict=True):
            if adapter and name in adapter.factors:
                down, up = adapter.factors[name]
                if is_float32:
                    y.addmm_(x.mm(down), up)
                else:
                    y.add_(x.mm(down).mm(up))


@dataclass(frozen=True)
class Segment:
    """The next tokens of one sequence."""

    ids: Sequence[int]
    start: int
    kv: Tensor
    """[layer, key or value, head, position, dimension], filled up to `start`. The pass fills in `ids`."""
    adapter: Adapter | None = None
    outputs: int = 1
    """How many of the last positions need logits."""


class PackedModel:
    """Runs a Transformers model on packed segments, by replacing its attention function."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._device = model.device
        config = model.config.get_text_config()
        heads = config.num_attention_heads
        self._layers: int = config.num_hidden_layers
        self._kv_heads: int = getattr(config, "num_key_value_heads", None) or heads
        self._head_size: int = getattr(config, "head_dim", None) or config.hidden_size // heads
        self.vocab_size: int = config.vocab_size
        self.bytes_per_token = self.new_kv(1).nbytes
        self.lora = LoraLayers(model)
        self._switch_attention()
        frozen = (layer for layer in model.modules() if isinstance(layer, FrozenLinear))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(FrozenLinear.prepack, frozen))

    def twin(self, source: str) -> "PackedModel":
        """The model in another folder, on the same device and in the same type."""
        place = {"device": self._device.type, "dtype": str(self._model.dtype).removeprefix("torch.")}
        return PackedModel(load_model(ModelConfig.model_validate({"name": source} | place)))

    def new_kv(self, tokens: int) -> Tensor:
        """An empty KV cache for one sequence of `tokens` positions."""
        shape = (self._layers, 2, self._kv_heads, tokens, self._head_size)
        return torch.empty(shape, dtype=self._model.dtype, device=self._device)

    @torch.inference_mode()
    def logprobs(self, segments: Sequence[Segment]) -> Sequence[Tensor]:
        """Run one pass. Returns each segment's log-probabilities, [outputs, vocabulary], on the CPU.

        Adjacent segments with the same adapter share one matrix product, so sort them by adapter.
        """
        ends = list(accumulate(len(segment.ids) for segment in segments))
        placed = [(one, slice(end - len(one.ids), end)) for one, end in zip(segments, ends, strict=True)]
        wanted = [row for one, rows in placed for row in range(rows.stop - one.outputs, rows.stop)]
        spans = [
            (adapter, sum(len(one.ids) for one in neighbours))
            for adapter, neighbours in groupby(segments, key=lambda one: one.adapter)
        ]
        with self.lora.applying(spans):
            logits = self._model(
                input_ids=self._tensor([[id_ for one in segments for id_ in one.ids]]),
                position_ids=self._tensor([[one.start + i for one in segments for i in range(len(one.ids))]]),
                logits_to_keep=self._tensor(wanted or [0]),
                use_cache=False,
                packed=[_Attention(one, rows) for one, rows in placed],
            ).logits[0, : len(wanted)]
        result: Sequence[Tensor] = logits.float().log_softmax(-1).cpu().split([s.outputs for s in segments])
        return result

    def offload(self) -> None:
        nn.Module.to(self._model, "cpu")
        if self._device.type == "cuda":
            torch.cuda.empty_cache()

    def reload(self) -> None:
        nn.Module.to(self._model, self._device)

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.tensor(values, device=self._device)

    @torch.inference_mode()
    def _switch_attention(self) -> None:
        """Install packed attention, and refuse the model if that changes its output on a few tokens."""
        feature = unusual_attention(self._model.config.get_text_config().to_dict())
        refusal = UserError(
            f"The built-in engine cannot serve {type(self._model).__name__}: it needs plain attention in "
            "every layer, as Llama and Qwen3 have. Use engine.kind=vllm, or another model."
        )
        if feature:
            raise refusal
        ids = list(range(10, 18))
        plain = self._model(input_ids=self._tensor([ids]), use_cache=False).logits[0, 4:]
        AttentionInterface.register(_ATTENTION, _attend)
        self._model.set_attn_implementation(_ATTENTION)
        kv = self.new_kv(len(ids))
        try:
            self.logprobs([Segment(ids[:4], 0, kv)])
            _, packed = self.logprobs([Segment([1], 0, self.new_kv(1)), Segment(ids[4:], 4, kv, outputs=4)])
        except (RuntimeError, TypeError, IndexError, AttributeError) as error:
            raise refusal from error
        gap = (packed - plain.float().log_softmax(-1).cpu()).abs().mean()
        if not gap < (1e-3 if self._model.dtype == torch.float32 else 0.5):
            raise refusal


class _Attention:
    """One segment's attention, with what is the same in every layer worked out once."""

    def __init__(self, segment: Segment, rows: slice) -> None:
        self._rows = rows
        self._start = segment.start
        self._end = segment.start + len(segment.ids)
        self._seen = segment.kv[:, :, :, : self._end]
        self._new = self._seen[:, :, :, self._start :]
        self._masks: dict[int | None, Tensor] = {}

    def __call__(
        self, layer: int, query: Tensor, kv: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        self._new[layer] = kv[:, :, self._rows]
        keys, values = self._seen[layer].chunk(2)
        query = query[:, :, self._rows]
        if query.shape[2] == 1 and window is None:
            # Query heads that share a KV head are treated as its positions, so the keys are read once.
            grouped = query.reshape(1, keys.shape[1], -1, query.shape[3])
            return scaled_dot_product_attention(grouped, keys, values, scale=scale).reshape(query.shape)
        if window not in self._masks:
            self._masks[window] = self._mask(query, window)
        return attention(query, keys, values, self._masks[window], scale)

    def _mask(self, like: Tensor, window: int | None) -> Tensor:
        blocked = like.new_full((self._end - self._start, self._end), -torch.inf)
        future = blocked.triu(self._start + 1)
        return future if window is None else future + blocked.tril(self._start - window)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed: Sequence[_Attention],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """The attention function that is registered with Transformers."""
    kv = torch.cat([key, value])
    parts = [
        attend(module.layer_idx, query, kv, scaling, sliding_window).transpose(1, 2) for attend in packed
    ]
    return torch.cat(parts, dim=1), None
