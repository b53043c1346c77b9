"""Two checks that trainer and engine are the same model: on the turns of a step, and on its result."""

from dataclasses import dataclass
from statistics import fmean

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.engine.client import EngineClient
from openclaw.errors import UserError
from openclaw.records import BASE

_MAX_GAP = {"float32": 0.001, "bfloat16": 0.1, "nf4": 1.0}
"""Mean absolute difference of log-probabilities. docs/methods.md has the measurements behind these."""

_QUESTION = "How do I make toast?"
_REPLY = "To make toast, put a slice of bread in the toaster and wait until it is golden. Then spread it with butter."


def max_gap(config: Config) -> float:
    return config.train.max_gap or _MAX_GAP["nf4" if config.train.quantize == "nf4" else config.model.dtype]


def check_sampler(metrics: dict[str, float], config: Config) -> None:
    """Ratios against log-probabilities that the trainer cannot reproduce would train on noise."""
    if (gap := metrics.get("sampler_gap", 0.0)) > max_gap(config):
        raise UserError(
            f"The trainer's log-probabilities differ from the engine's by {gap:.4f} on average, and the limit is "
            f"{max_gap(config):g}. Check that the engine serves {config.model.name} in {config.model.dtype} and "
            "reports raw log-probabilities, or set model.dtype or train.max_gap to fit it."
        )


@dataclass(frozen=True)
class Probe:
    """A fixed exchange for both sides to score. An engine may accept an adapter and then ignore it."""

    prompt_ids: list[int]
    reply_ids: list[int]

    @classmethod
    def build(cls, codec: Codec) -> "Probe":
        return cls(codec.encode_prompt([{"role": "user", "content": _QUESTION}]), codec.encode_text(_REPLY))

    async def objection(
        self, engine: EngineClient, version: str, trained: list[float], base: list[float], limit: float
    ) -> str | None:
        """Why the engine's `version` is not the one that gave the trainer's scores, or None if it is."""
        served = await self._score(engine, version)
        if (gap := _gap(served, trained)) > limit:
            return f"the engine's log-probabilities differ from the trainer's by {gap:.4f}, and the limit is {limit:g}"
        # In low precision the limit is wider than a whole update, so see too that the adapter changes something.
        effect = _gap(trained, base)
        if effect > limit / 20 and _gap(served, await self._score(engine, BASE)) < effect / 10:
            return "the engine loaded the adapter but answers as the base model does"
        return None

    async def _score(self, engine: EngineClient, version: str) -> list[float]:
        scores = await engine.score(version, self.prompt_ids + self.reply_ids, len(self.prompt_ids))
        return [score.logprob for score in scores]


def _gap(these: list[float], those: list[float]) -> float:
    return fmean(abs(this - that) for this, that in zip(these, those, strict=True))
