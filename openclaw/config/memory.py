"""An estimate of memory from a model's shape alone. `auto` chooses by it, and `doctor` shows it."""

from dataclasses import dataclass
from typing import Self

from openclaw.config.machine import GB, Machine
from openclaw.config.root import Config
from openclaw.errors import UserError
from openclaw.records import Json

_NF4_BYTES = 0.516
"""Four bits a weight, plus the doubly quantised scale of each block of 64."""
CHECKPOINT_BYTES = 8
"""For each weight of a version with full weights: itself in float32, and AdamW's two moments in bfloat16."""
_ENGINE_RUNTIME_GB, _TRAINER_RUNTIME_GB = 1.7, 0.8
"""On a GPU, beyond the tensors: CUDA's context and kernels, and for the engine a batch's activations."""
_ASLEEP_GB = 1.0
"""What a sleeping engine keeps of a GPU."""
_USABLE = 0.92
"""The share of a GPU that a desktop and the allocator's gaps leave."""
_OTHER_STAGES_GB = 4.0
"""Of main memory: Prefect, the gateway, the scorer, and the interpreters of engine and trainer."""


@dataclass(frozen=True)
class Shape:
    """The sizes of a decoder."""

    width: int
    layers: int
    heads: int
    kv_heads: int
    head: int
    mlp: int
    vocabulary: int
    tied: bool = True
    experts: int = 1
    caching_layers: int | None = None
    """How many layers keep keys and values, if not all do."""
    is_mapped: bool = False
    """Whether a CPU uses its weights as the checkpoint has them, in 16 bits, though it computes in 32."""

    @classmethod
    def read(cls, settings: Json) -> Self:
        """From a model's `config.json`, or the part of it that describes the text model."""
        try:
            width, heads, kinds = (
                settings["hidden_size"],
                settings["num_attention_heads"],
                settings.get("layer_types"),
            )
            return cls(
                width,
                settings["num_hidden_layers"],
                heads,
                settings.get("num_key_value_heads") or heads,
                settings.get("head_dim") or width // heads,
                settings.get("moe_intermediate_size") or settings["intermediate_size"],
                settings["vocab_size"],
                bool(settings.get("tie_word_embeddings")),
                settings.get("num_experts") or settings.get("num_local_experts") or 1,
                kinds and sum(kind not in ("linear_attention", "mamba") for kind in kinds),
            )
        except KeyError as error:
            raise UserError(f"No memory estimate: the model's config.json has no {error}.") from None

    @property
    def projections(self) -> list[tuple[int, int]]:
        """The sizes of one layer's linear maps, with one expert."""
        query, key = self.heads * self.head, self.kv_heads * self.head
        return [(self.width, each) for each in (query, key, key, query, *[self.mlp] * 3)]

    @property
    def embeddings(self) -> int:
        return self.vocabulary * self.width * (1 if self.tied else 2)

    @property
    def weights(self) -> int:
        layer = sum(rows * columns for rows, columns in self.projections)
        return self.layers * (layer + (self.experts - 1) * 3 * self.width * self.mlp) + self.embeddings


@dataclass(frozen=True)
class Room:
    """How much of some memory a configuration needs, in gigabytes."""

    where: str
    needed: float
    available: float

    @property
    def suffices(self) -> bool:
        return self.needed <= self.available


class Estimate:
    """Gigabytes by part, for one sequence of the longest length, on each engine and each trainer's rank."""

    def __init__(self, config: Config, shape: Shape) -> None:
        self._config = config
        self._size = 4 if config.model.dtype == "float32" else 2
        on_cpu = config.model.device == "cpu" and config.train.backend == "local" and not config.train.is_full
        self._weight = 2 if on_cpu and shape.is_mapped else self._size
        """Bytes of a frozen weight."""
        self._cached = (shape.caching_layers or shape.layers) * 2 * shape.kv_heads * shape.head * self._size
        """Bytes of keys and values for a token."""
        self.engine = {} if config.engine.url else _in_gb(self._engine_bytes(shape))
        self.trainer = {} if config.ray.address else _in_gb(self._trainer_bytes(shape))
        self._always_in_main = _OTHER_STAGES_GB
        if config.train.is_full:  # the trainer's copy of the base, and the checkpoint that it writes
            self._always_in_main += shape.weights * (4 + CHECKPOINT_BYTES) / GB

    @property
    def engine_on_gpu(self) -> float:
        """On each GPU that it has. With full weights and no other GPU for the spare, it is there twice."""
        engine = self._config.engine
        copies = 2 if self._config.train.is_full and not engine.spare_gpus else 1
        return copies * (sum(self.engine.values()) / (len(engine.gpus) or 1) + _ENGINE_RUNTIME_GB)

    @property
    def trainer_on_gpu(self) -> float:
        return sum(self.trainer.values()) + _TRAINER_RUNTIME_GB

    def rooms(self, machine: Machine) -> list[Room]:
        """Each memory that could run short."""
        config = self._config
        engines = 2 if config.train.is_full else 1
        if config.model.device != "cuda":
            ranks = config.ray.workers if config.train.backend == "verl" else 1
            needed = engines * sum(self.engine.values()) + ranks * sum(self.trainer.values())
            return [Room("main memory", needed + self._always_in_main, machine.memory_gb)]
        card, rooms = min((gpu.memory_gb for gpu in machine.using(config.named_gpus).gpus), default=0), []
        share = card * config.engine.gpu_memory
        if self.engine:
            rooms.append(Room("the engine's share of a GPU", self.engine_on_gpu, share))
        if self.trainer:
            taken = share if config.engine.kind == "vllm" else self.engine_on_gpu
            beside = (
                (engines * _ASLEEP_GB if config.engine.sleep is True else taken) if config.shares_a_gpu else 0
            )
            rooms.append(Room("the trainer's GPU", self.trainer_on_gpu + beside, card * _USABLE))
        parked = 0.0
        if config.engine.sleep is True:  # each waits there while the other has the GPU
            parked = engines * self.engine.get("weights", 0)
            parked += sum(self.trainer.get(part, 0) for part in ("weights", "optimizer"))
        return [*rooms, Room("main memory", parked + self._always_in_main, machine.memory_gb)]

    def fits(self, machine: Machine) -> bool:
        return all(room.suffices for room in self.rooms(machine))

    def _engine_bytes(self, shape: Shape) -> dict[str, float]:
        return {
            "weights": shape.weights * self._weight,
            "KV cache": self._config.model.max_context * self._cached,
        }

    def _trainer_bytes(self, shape: Shape) -> dict[str, float]:
        train, size = self._config.train, self._size
        ranks = self._config.ray.workers if train.backend == "verl" else 1
        body, sides = shape.weights - shape.embeddings, sum(map(sum, shape.projections))
        if train.is_full:  # in float32, beside the frozen teacher
            trained = body / ranks + shape.embeddings
            weights = 4 * trained + shape.weights * size
        else:
            trained = shape.layers * train.lora.rank * sides / ranks
            frozen = body * (_NF4_BYTES if train.quantize == "nf4" else self._weight) / ranks
            weights = 4 * trained + frozen + shape.embeddings * self._weight
        # For a token and a layer. LoRA's inputs are kept in float32.
        activations = 4 * (4 * shape.width + 2 * (shape.heads + shape.kv_heads) * shape.head + 4 * shape.mlp)
        kept = min(train.max_tokens, train.checkpoint_above) * shape.layers * activations
        recomputed = train.max_tokens * (shape.layers * shape.width * size + activations)
        return {
            "weights": weights,
            "gradients": 4 * trained,
            "optimizer": 8 * trained,
            "activations": max(kept, recomputed),
            "shared prefix": train.max_tokens * self._cached * 2,  # with its gradient
            "logits": train.logit_chunk * shape.vocabulary * 4 * 8,
        }


def _in_gb(parts: dict[str, float]) -> dict[str, float]:
    return {part: amount / GB for part, amount in parts.items()}
