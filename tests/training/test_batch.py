import pytest

from openclaw.config import Config
from openclaw.records import Exclusion, JudgedTurn, NextState, Source, Verdict
from openclaw.training.batches import to_sample
from tests.support.turns import make_turn

HINT = ("No lists.",)


@pytest.mark.parametrize(
    ("role", "verdict", "stale"),
    [
        ("user", Verdict(-1, hints=HINT), False),
        ("user", Verdict(0, hints=HINT), False),
        (None, Verdict(-1, hints=HINT, source=Source.FEEDBACK), False),
        ("tool", Verdict(+1, source=Source.FEEDBACK), False),
        ("tool", Verdict(-1, hints=HINT), True),
        ("user", Verdict(+1), True),
    ],
)
def test_what_a_person_rated_or_corrected_is_never_stale(codec, role, verdict, stale):
    judged = JudgedTurn(make_turn(), role and NextState(role, "No lists."), verdict)
    assert (to_sample(judged, codec, Config(), staleness=1000) is Exclusion.STALE) == stale
