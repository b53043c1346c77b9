"""Settings of the trainer and its teacher."""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, cast

from pydantic import Field, model_validator

from openclaw.config.section import EngineUrl, Gpus, Key, Section
from openclaw.records import WeightsKind

_METHODS_FOLDER = Path(__file__).parents[1] / "training" / "methods"
_DEFAULT_METHOD = "distill"
_FULL_WEIGHTS_SLOWER = 50

METHODS = tuple(module.name for module in pkgutil.iter_modules([str(_METHODS_FOLDER)]))
"""A method is a plug-in: a file in that folder, loaded by its name."""

if TYPE_CHECKING:
    Method = str
else:
    Method = Literal[METHODS]


class MethodTraits(Protocol):
    """The part of `training.methods.Method` that code outside the trainer may read."""

    defaults: Mapping[str, float]
    uses_hints: bool
    needs_hints: bool
    learns_lessons: bool


def _load_method(name: str) -> MethodTraits:
    return cast(MethodTraits, import_module(f"openclaw.training.methods.{name}").METHOD)


class LoraConfig(Section):
    """The shape of the LoRA adapter."""

    rank: int = Field(default=16, ge=1, le=512)
    """Rank of the adapter, which covers every linear projection."""
    alpha: int = Field(default=32, ge=1)
    """The adapter is scaled by `alpha / rank`."""


class LossConfig(Section):
    """The coefficients and variants of the losses."""

    rl_weight: float = Field(default=1.0, ge=0)
    """Weight of the reward term in `combine` and `topk_select`."""
    opd_weight: float = Field(default=1.0, ge=0)
    """Weight of the teacher term in `combine` and `topk_select`."""
    kl_weight: float = Field(default=0.0, ge=0)
    """Weight of a KL penalty to the base model, under any method."""
    clip_low: float = Field(default=0.2, gt=0, lt=1)
    """PPO clips the ratio below at `1 - clip_low`."""
    clip_high: float = Field(default=0.28, gt=0)
    """PPO clips the ratio above at `1 + clip_high`."""
    importance_cap: float = Field(default=2.0, ge=1)
    """Truncation of the importance weights that correct for an older sampler."""
    teacher_temperature: float = Field(default=0.6, gt=0)
    """`distill` follows the teacher at this temperature. Below 1, its unlikely tokens count less."""
    opd_top_k: int = Field(default=0, ge=0)
    """Above 0, `opd` is the reverse KL over the teacher's top K and one bucket for the tail."""
    select_k: int = Field(default=4, ge=1)
    """K of `topk_select`."""
    selection: Literal["shortest", "token_optimal", "sequence_optimal"] = "sequence_optimal"
    """How `topk_select` chooses among hints."""
    support: Literal["student", "teacher", "overlap"] = "student"
    """Whose top K `topk_select` sums over."""


class TrainConfig(Section):
    """The trainer: its method, batches, optimizer and memory limits."""

    method: Method = _DEFAULT_METHOD
    """The loss, and the rule for which turns it takes."""
    weights: WeightsKind = "lora"
    """What is trained: a LoRA adapter, or [all the model's weights](hardware.md#full-weights)."""
    backend: Literal["local", "verl"] = "local"
    """`local` trains on one device, `verl` in FSDP2 workers on Ray."""
    batch_size: int | None = Field(default=None, ge=1)
    """Turns in a full batch. Unset, 4, but a correction trains at once unless `engine.sleep` is on."""
    quiet_s: float = Field(default=15, ge=0)
    """A partial batch trains once no turn has become ready for this long."""
    passes: int = Field(default=2, ge=1)
    """Optimizer updates on each batch. Each method has [its own default](methods.md)."""
    fresh_tokens: int = Field(default=96, ge=1)
    """`distill` trains on at most this many tokens of a reply that the teacher writes."""
    fresh_samples: int = Field(default=24, ge=3)
    """How many such replies a round has for each new lesson, inside its scope."""
    lr: float = Field(default=1e-4, gt=0)
    """Learning rate of AdamW. Each method has [its own default](methods.md), and a fiftieth of that for full
    weights."""
    weight_decay: float = Field(default=0.1, ge=0)
    """Weight decay of AdamW."""
    grad_clip: float = Field(default=1.0, gt=0)
    """Limit on the gradient's norm."""
    max_tokens: int = Field(default=8192, ge=2)
    """Longest prompt plus reply to train on. A longer turn is excluded, never cut."""
    max_staleness: int = Field(default=32, ge=0)
    """A turn sampled more versions ago than this is excluded, unless you rated or corrected it."""
    max_gap: float | None = Field(default=None, gt=0)
    """Largest mean gap between trainer's and engine's log-probabilities. Unset, it follows the precision."""
    quantize: Literal["auto", "none", "nf4"] = "auto"
    """`nf4` holds the trainer's frozen weights in 4 bits (QLoRA), while the engine serves `model.dtype`.
    `auto`: only on a GPU that would otherwise be too small."""
    checkpoint_above: int = Field(default=1024, ge=0)
    """Turns with more tokens than this recompute their activations instead of keeping them."""
    logit_chunk: int = Field(default=128, ge=1)
    """Reply positions whose logits are in memory at once."""
    gpus: Gpus = ()
    """GPUs of the trainer."""
    seed: int = 0
    """Seeds a fresh adapter, and the order of a replay."""
    lora: LoraConfig = LoraConfig()
    loss: LossConfig = LossConfig()

    @model_validator(mode="before")
    @classmethod
    def _with_the_methods_defaults(cls, given: Any) -> Any:
        if isinstance(given, dict) and (name := given.get("method", _DEFAULT_METHOD)) in METHODS:
            defaults = dict(_load_method(name).defaults)
            if given.get("weights") == "full":
                defaults["lr"] = defaults.get("lr", cls.model_fields["lr"].default) / _FULL_WEIGHTS_SLOWER
            return defaults | given
        return given

    @model_validator(mode="after")
    def _only_frozen_weights_are_quantized(self) -> Self:
        if self.is_full and self.quantize == "nf4":
            raise ValueError(
                "train.weights=full cannot go with train.quantize=nf4, which freezes the weights"
            )
        return self

    @property
    def is_full(self) -> bool:
        return self.weights == "full"

    @property
    def traits(self) -> MethodTraits:
        return _load_method(self.method)

    @property
    def eager(self) -> bool:
        """Whether a correction starts a step without waiting for a full batch."""
        return self.batch_size is None

    @property
    def full_batch(self) -> int:
        return self.batch_size or 4


class TeacherConfig(Section):
    """The model that sees a hint, and whose distribution the policy is trained towards."""

    hint_in: Literal["auto", "system", "request"] = "auto"
    """Where the teacher sees a hint. `auto`: the system prompt, or the request above 2,048 tokens."""
    url: EngineUrl | None = None
    """An engine, without `/v1`, whose model shares our tokenizer. Unset, the frozen base model teaches."""
    model: str | None = None
    """The model to ask at `url` (unset, the first that it lists), or to launch."""
    api_key: Key = None
    """Key of the external teacher. Also `OPENCLAW_RL_TEACHER_API_KEY`."""
    launch: bool = False
    """Serve `model` as a further engine on this machine."""
    gpus: Gpus = ()
    """GPUs of a launched teacher."""
    top_k: int = Field(default=20, ge=1)
    """Tokens that a served teacher reports at each position. vLLM allows up to its `--max-logprobs`."""
    max_tokens: int = Field(default=8192, ge=2)
    """Longest input that a served teacher is sent. A longer turn is excluded."""
    concurrency: int = Field(default=2, ge=1)
    """Requests in flight to a served teacher."""

    @property
    def served(self) -> bool:
        """Whether the teacher is a separate engine, rather than the frozen base in the trainer."""
        return self.launch or self.url is not None

    @model_validator(mode="after")
    def _one_teacher(self) -> Self:
        if self.launch and (self.url or not self.model):
            raise ValueError("teacher.launch needs teacher.model and no teacher.url")
        if self.model and not self.served:
            raise ValueError("teacher.model needs teacher.url or teacher.launch=true")
        return self
