import pytest

from openclaw.records import UNJUDGED, Verdict
from openclaw.training.losses import LOSSES
from openclaw.training.methods import Signal, dispatch

HINT = ("Be brief.",)
NOTHING = Signal()

# reward, hints: what rl, opd, combine and topk_select, and distill take
TABLE = [
    (+1, HINT, Signal(+1), Signal(0, HINT), Signal(+1, HINT), Signal(0, HINT)),
    (-1, HINT, Signal(-1), Signal(0, HINT), Signal(-1, HINT), Signal(0, HINT)),
    (0, HINT, NOTHING, Signal(0, HINT), Signal(0, HINT), Signal(0, HINT)),
    (+1, (), Signal(+1), NOTHING, Signal(+1), Signal(+1)),
    (-1, (), Signal(-1), NOTHING, Signal(-1), NOTHING),
    (0, (), NOTHING, NOTHING, NOTHING, NOTHING),
]


@pytest.mark.parametrize(("reward", "hints", "rl", "opd", "both", "distill"), TABLE)
def test_the_dispatch_table(reward, hints, rl, opd, both, distill):
    found = {method: dispatch(method, Verdict(reward, hints=hints)) for method in LOSSES}
    assert found == {"rl": rl, "opd": opd, "combine": both, "topk_select": both, "distill": distill}


def test_an_unjudged_turn_has_no_signal_under_any_method():
    assert not any(dispatch(method, UNJUDGED) for method in LOSSES)


def test_the_longest_hint_or_the_three_shortest():
    verdict = Verdict(-1, hints=("ccc", "a", "dddd", "a", "bb"))
    assert dispatch("opd", verdict).hints == dispatch("combine", verdict).hints == ("dddd",)
    assert dispatch("topk_select", verdict).hints == ("a", "bb", "ccc")
