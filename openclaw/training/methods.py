"""Which turns each method takes, and with which hints. Its loss is in `losses.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

from openclaw.config.train import Method
from openclaw.records import Sample, Verdict

MAX_HINTS = 3


@dataclass(frozen=True)
class Signal:
    """What a method uses of a verdict. A reward of 0 means no reward term, and no hint no teacher term."""

    reward: float = 0.0
    hints: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.reward or self.hints)


def dispatch(method: Method, verdict: Verdict) -> Signal:
    shortest_first = tuple(sorted(dict.fromkeys(verdict.hints), key=len))
    longest = shortest_first[-1:]
    match method:
        case "rl":
            return Signal(reward=verdict.reward)
        case "opd":
            return Signal(hints=longest)
        case "combine":
            return Signal(verdict.reward, longest)
        case "topk_select":
            return Signal(verdict.reward, shortest_first[:MAX_HINTS])
        case "distill":
            return Signal(hints=longest) if longest else Signal(reward=max(verdict.reward, 0.0))
        case _:
            assert_never(method)


def teaches(method: Method, samples: Sequence[Sample]) -> bool:
    """Approved turns only hold `distill` in place. Alone they have no gradient, and Adam amplifies noise."""
    return method != "distill" or any(sample.teacher_prompts for sample in samples)
