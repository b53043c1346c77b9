"""POST /v1/feedback."""

import pytest

from openclaw.records import Source, Verdict
from openclaw.store.feedback import FeedbackLog
from tests.gateway.harness import assistant, user

ASK = [user("q")]


def rate(gateway, **body):
    return gateway.http.post("/v1/feedback", json=body)


def state(gateway, turn_id):
    return gateway.store.ledger.value("SELECT state FROM turns WHERE turn_id = ?", turn_id)


@pytest.mark.parametrize("route", ["chat/completions", "messages", "responses"])
def test_the_id_of_any_api_names_its_turn(shared, route):
    turn_id = shared.http.post(f"/v1/{route}", json={"messages": ASK, "input": ASK}).json()["id"]
    assert rate(shared, id=turn_id, score=-0.5, text="Shorter").json()["id"] == turn_id
    assert shared.sealed(turn_id).verdict == Verdict(-0.5, hints=("Shorter",), source=Source.FEEDBACK)


def test_a_session_id_names_its_latest_turn_and_text_alone_is_a_hint(shared):
    _, latest = (shared.chat(ASK, session_id="s") for _ in range(2))
    assert rate(shared, session_id="s", text=" Use metric. ").json()["id"] == latest
    assert shared.sealed(latest).verdict == Verdict(0, hints=("Use metric.",), source=Source.FEEDBACK)


def test_late_feedback_outranks_the_verdict_and_makes_the_turn_ready_again(shared):
    turn_id = shared.chat(ASK, "r")
    shared.chat([*ASK, assistant("r"), user("Fine")])
    shared.store.turns.record_verdict(turn_id, Verdict(1))
    shared.store.turns.mark_trained([shared.sealed(turn_id)], "v1")
    assert state(shared, turn_id) == "trained"

    rate(shared, id=turn_id, score=-1)
    judged = shared.sealed(turn_id)
    assert (judged.verdict.reward, judged.next_state.text, state(shared, turn_id)) == (-1, "Fine", "ready")


def test_a_thumb_and_the_words_after_it_both_count(shared):
    turn_id = shared.chat(ASK, "r")
    rate(shared, id=turn_id, score=-1)
    shared.sealed(turn_id)
    shared.chat([*ASK, assistant("r"), user("No lists, please.")])

    assert shared.feedback() == {turn_id: "No lists, please."}
    shared.store.turns.record_verdict(turn_id, Verdict(0.0, (0,), ("No lists, please.",)))
    assert shared.sealed(turn_id).verdict == Verdict(-1, (0,), ("No lists, please.",), Source.FEEDBACK)


def test_the_answer_is_the_sum_so_far_and_is_on_disk(shared, monkeypatch):
    turn_id, levels = shared.chat(ASK, "r"), []
    insert = FeedbackLog.insert

    def noting(log, *entry):
        levels.append(log._ledger.value("PRAGMA synchronous"))
        insert(log, *entry)

    monkeypatch.setattr(FeedbackLog, "insert", noting)
    steps = [
        ({"score": 1, "text": "Great answer!"}, 1, []),
        ({"score": -1, "text": "  "}, -1, []),
        ({"text": "Shorter."}, -1, ["Shorter."]),
        ({"score": 0}, 0, ["Shorter."]),
    ]
    for body, reward, hints in steps:
        assert rate(shared, id=turn_id, **body).json() == {"id": turn_id, "reward": reward, "hints": hints}
    assert levels == [2] * len(steps)  # FULL: each commit waits for the disk


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"id": "chatcmpl-0", "score": 1}, 404),
        ({"session_id": "nobody", "score": 1}, 404),
        ({"score": 1}, 400),
        ({"id": "x"}, 400),
        ({"id": "x", "text": " "}, 400),
        ({"id": "x", "score": 1.5}, 400),
        ({"id": "x", "score": "nan"}, 400),
    ],
)
def test_bad_feedback_is_refused(shared, body, status):
    assert rate(shared, **body).status_code == status
