"""Check that the engine serves what was trained, since it may accept weights and then ignore some or all.

The trainer scores a fixed question and reply, and saves the scores with the version. The engine must match
them.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Self

from openclaw.config import Config
from openclaw.engine.client import EngineClient
from openclaw.errors import UserError
from openclaw.model.codec import Codec
from openclaw.records import BASE, Check

_MAX_GAP = {"float32": 0.001, "float16": 0.03, "bfloat16": 0.1, "nf4": 1.0}
"""Mean absolute difference of log-probabilities. docs/methods.md has the measurements behind these."""
PLAIN_EFFECT = 0.3
"""A change of the scores that no precision's noise can hide."""

_QUESTION = "How do I make toast?"
_REPLY = "To make toast, put a slice of bread in the toaster and wait until it is golden. Then butter it."
_FILE = "probe.json"


def max_gap(config: Config) -> float:
    """The largest mean difference allowed between the trainer's and the engine's log-probabilities."""
    return config.train.max_gap or _MAX_GAP["nf4" if config.train.quantize == "nf4" else config.model.dtype]


@dataclass(frozen=True)
class ProbeScores:
    """The trainer's log-probabilities of the probe's reply, under the version and under the base."""

    trained: list[float]
    base: list[float]
    max_gap: float = 0.0
    """The limit for the trainer's precision. A replay may have used a lower precision than the loop does."""
    prompt_ids: list[int] = field(default_factory=list)
    reply_ids: list[int] = field(default_factory=list)
    """The probe itself, for the router, which has no tokenizer."""

    @property
    def probe(self) -> "Probe":
        return Probe(self.prompt_ids, self.reply_ids)

    @property
    def effect(self) -> float:
        return gap(self.trained, self.base)

    def disagreement(self, served: list[float], limit: float, *, of_base: bool) -> str | None:
        """How an engine's scores fail to be these, if they do. `limit` is for the engine's precision."""
        found, limit = gap(served, self.base if of_base else self.trained), max(limit, self.max_gap)
        return _how_far(found, limit) if found > limit else None

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls(**json.loads((folder / _FILE).read_text()))
        except (FileNotFoundError, ValueError, TypeError) as error:
            raise UserError(f"{folder / _FILE} cannot be read, so this is not a whole version.") from error


@dataclass(frozen=True)
class Probe:
    """The fixed question and reply, as token ids."""

    prompt_ids: list[int]
    reply_ids: list[int]

    @classmethod
    def build(cls, codec: Codec) -> Self:
        return cls(codec.encode_prompt([{"role": "user", "content": _QUESTION}]), codec.encode_text(_REPLY))

    async def check(self, engine: EngineClient, version: str, scores: ProbeScores, limit: float) -> Check:
        """Whether the engine's `version` is the one that gave the trainer's scores."""
        served = await self.score(engine, version)
        if len(served) != len(scores.trained):
            return Check("engine", False, "it was trained with another tokenizer")
        limit, found = max(limit, scores.max_gap), gap(served, scores.trained)
        # In low precision the limit is wider than a whole update, so see too that the version has its effect.
        can_show = found <= limit and scores.effect > min(limit / 20, 0.005)
        if can_show and gap(served, await self.score(engine, BASE)) < scores.effect / 10:
            return Check("engine", False, "the engine loaded the adapter but answers as the base model does")
        return Check("engine", found <= limit, _how_far(found, limit))

    async def score(self, engine: EngineClient, version: str) -> list[float]:
        scores = await engine.score(version, self.prompt_ids + self.reply_ids, len(self.prompt_ids))
        return [score.logprob for score in scores]


def gap(these: list[float], those: list[float]) -> float:
    return fmean(abs(this - that) for this, that in zip(these, those, strict=True))


def _how_far(found: float, limit: float) -> str:
    return f"the engine scores it {found:.4f} nats a token from the trainer, and the limit is {limit:g}"
