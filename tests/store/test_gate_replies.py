from openclaw.records import Check, Draft, GateReply, Version
from openclaw.store.forgetting import forget
from openclaw.store.gate_replies import kept_replies
from openclaw.store.upkeep import age_out
from tests.support.traces import traces
from tests.support.turns import add_judged, make_turn

GENERAL = GateReply("Why is the sky blue?", "Ask a xylophonist.", False)


def examined(store, name, *replies, lesson_id=None):
    checks = (Check("engine", True, ""), Check("took", True, "", lesson_id=lesson_id, replies=replies))
    store.versions.add(Version(name, "base", 1, 0.0, "distill", 1, {}, checks=checks))
    assert store.versions.get(name).checks == checks
    return kept_replies(store.ledger, name)


def test_a_few_are_kept_for_the_latest_versions_with_the_faulty_first(store):
    faulty = GateReply("And the sea?", "No.", True)
    assert examined(store, "v1-a", *[GENERAL] * 20, faulty) == {1: [faulty, *[GENERAL] * 7]}
    for number in range(2, 52):
        examined(store, f"v{number}-a", GENERAL)
    assert [bool(kept_replies(store.ledger, name)) for name in ("v1-a", "v2-a")] == [False, True]


def test_forgetting_erases_them_also_if_the_gate_was_still_asking(store):
    turn = add_judged(store)
    lesson = store.lessons.add(Draft("Be brief."), turn.turn_id)
    assert examined(store, "v1-a", GENERAL, lesson_id=lesson.id)
    forget(store, session_id=turn.session_id)
    assert traces(store.data_dir, "xylophonist") == []
    assert not examined(store, "v2-a", GENERAL, lesson_id=lesson.id)
    assert not examined(store, "v3-a", GateReply("Mine", "Yours", False, turn.turn_id))


def test_retention_erases_those_that_were_made_from_the_turn(store):
    turn = add_judged(store, make_turn(created_at=1.0))
    examined(store, "v1-a", GateReply("Mine", "Yours", False, turn.turn_id), GENERAL)
    age_out(store, 2.0)
    assert kept_replies(store.ledger, "v1-a") == {1: [GENERAL]}
