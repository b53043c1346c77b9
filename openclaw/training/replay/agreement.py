"""Check that the model being trained is the one that sampled the turns, as far as that can still be known."""

from collections.abc import Sequence
from statistics import fmean

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.promotion.probe import max_gap
from openclaw.records import Turn
from openclaw.training.backend import Backend


def check_base(backend: Backend, turns: Sequence[Turn], config: Config) -> float:
    """The mean gap on turns that the base wrote. The adapters that wrote the others may be gone."""
    gaps: list[float] = []
    for turn in turns:
        scores = backend.score(turn.prompt_ids, turn.response_ids, frozen=True)
        gaps += (abs(ours - stored) for ours, stored in zip(scores, turn.response_logprobs, strict=True))
    if (gap := fmean(gaps)) <= max_gap(config):
        return gap
    raise UserError(
        f"The log-probabilities of {config.model.name} in {config.model.dtype} differ by {gap:.4f} on "
        f"average from those stored for {', '.join(sorted({turn.model for turn in turns}))}, and the limit "
        f"is {max_gap(config):g}. Set model.name and model.dtype to what served these turns, or "
        "train.max_gap to accept the difference."
    )
