"""Summaries, metrics and pushes of what went through a real gateway."""

import json
from pathlib import Path

import jsonschema
import pytest

import openclaw
from openclaw.observe import export
from openclaw.observe.summary import chat_lines
from openclaw.observe.summary_schema import json_schema
from openclaw.records import Verdict, Version
from tests.gateway.harness import READ, TOOLS, call_text, history, user
from tests.support.collector import Collector, samples
from tests.support.waiting import eventually

SCHEMA = Path(__file__).parents[2] / "docs" / "session-summary.schema.json"


def summary(gateway, session_id):
    document = gateway.http.get(f"/api/sessions/{session_id}/summary").raise_for_status().json()
    jsonschema.validate(document, json.loads(SCHEMA.read_text()))
    return document


def test_the_published_schema_is_current():
    assert json.loads(SCHEMA.read_text()) == json.loads(json_schema()), "Run: make docs"


def test_retries_edits_and_branches_stay_as_history(shared):
    def chat(*texts):
        return shared.chat(history(*texts[:-1]), texts[-1], {"X-Session-Id": "tree"})

    def shape():
        return [
            (each["id"], each["index"], each["parent_id"], each["chain_id"], each["superseded"])
            for each in summary(shared, "tree")["generations"]
        ]

    root = chat("q1", "r1")
    tried = chat("q1", "r1", "q2", "r2")
    assert shape() == [(root, 0, None, 1, False), (tried, 1, root, 1, False)]
    retried = chat("q1", "r1", "q2", "r2, again")
    rolled_back = chat("q1", "r1", "q2", "r2, again", "q3", "r3")
    edited = chat("q1", "r1", "q2", "r2, again", "q3, edited", "r4")
    last = chat("q1", "r1", "q2", "r2, again", "q3, edited", "r4", "q5", "r5")
    assert shape() == [
        (root, 0, None, 1, False),
        (tried, 1, root, 1, True),
        (retried, 2, root, 2, False),
        (rolled_back, 3, retried, 2, True),
        (edited, 4, retried, 3, False),
        (last, 5, edited, 3, False),
    ]


def test_a_generation_gains_its_verdict_and_its_step(shared):
    store, named = shared.store, {"X-Session-Id": "life"}
    first = shared.chat(history("q"), "A long answer.", named, temperature=0.5, max_tokens=50)
    prompt_ids = shared.engine.requests[-1]["prompt"]
    live = summary(shared, "life")
    (generation,) = live["generations"]
    assert (live["schema_version"], live["purpose"], live["closed_at"]) == (1, "train", None)
    assert (generation["outcome"], generation["verdict"], generation["training"]) == ("open", None, None)
    assert (generation["sampling"]["temperature"], generation["sampling"]["max_tokens"]) == (0.5, 50)
    assert generation["prompt_tokens"] == len(prompt_ids)
    assert generation["completion_tokens"] == len(shared.engine.encode("A long answer.")) + 1
    assert (generation["link"], generation["policy_version"]) == ("explicit", "base")

    shared.chat(history("q", "A long answer.", "Shorter!"), "Cut off here", named, max_tokens=2)
    store.turns.record_verdict(first, Verdict(-1.0, (-1, -1, 1), ("Be brief.",)))
    store.versions.add(Version("v5-a", "base", 5, 0.0, "rl", 1, {}, flow_run="run-1"))
    store.turns.mark_trained([shared.sealed(first)], "v5-a")
    store.sessions.close("life")
    store.shards.seal()

    ended = summary(shared, "life")
    learned, unanswered = ended["generations"]
    assert ended["closed_at"] >= ended["created_at"]
    assert learned["next_state"] == {"role": "user", "text": "Shorter!"}
    assert learned["verdict"] == {
        "reward": -1,
        "votes": [-1, -1, 1],
        "hints": ["Be brief."],
        "source": "judge",
    }
    assert (learned["outcome"], learned["reason"]) == ("trained", None)
    assert learned["training"] == {"version": "v5-a", "step": 5, "flow_run": "run-1"}
    assert (unanswered["outcome"], unanswered["reason"]) == ("excluded", "unjudged")
    assert unanswered["finish_reason"] == "length"
    assert openclaw.get_summary("life", str(store.data_dir)) == ended

    for given in ({"score": -1}, {"text": "No lists."}):
        shared.http.post("/v1/feedback", json={"id": first, **given}).raise_for_status()
    rated = summary(shared, "life")["generations"][0]
    assert [(each["source"], each["score"], each["text"], each["hints"]) for each in rated["feedback"]] == [
        ("judge", -1, "", ["Be brief."]),
        ("feedback", -1, "", []),
        ("feedback", None, "No lists.", []),
    ]
    assert rated["training"] == learned["training"]
    assert json.loads(next(chat_lines(store, "life")))["feedback"] == rated["feedback"]

    store.health.set_note("purpose", "eval")
    assert summary(shared, "life")["purpose"] == "eval"
    store.health.set_note("purpose", None)


def test_a_tool_call_reads_the_same_from_either_provider(shared):
    shared.chat([user("Read it")], call_text("a.txt"), {"X-Session-Id": "chat"}, tools=TOOLS)
    shared.engine.say(call_text("a.txt"))
    tool = {"name": "read", "description": READ["description"], "input_schema": READ["parameters"]}
    body = {"model": "m", "max_tokens": 99, "messages": [user([{"type": "text", "text": "Read it"}])]}
    shared.http.post("/v1/messages", json=body | {"tools": [tool]}, headers={"X-Session-Id": "messages"})
    for session_id in ("chat", "messages"):
        (generation,) = summary(shared, session_id)["generations"]
        (call,) = generation["reply"]["tool_calls"]
        assert [(each["role"], each["content"]) for each in generation["messages"]] == [("user", "Read it")]
        assert generation["tools_offered"] == generation["tools_called"] == ["read"]
        assert (call["name"], call["arguments"]) == ("read", {"path": "a.txt"})
        assert generation["raw_reply"].startswith(call_text("a.txt"))


def test_get_summary_says_what_is_missing_and_creates_nothing(store, tmp_path):
    with pytest.raises(KeyError, match="no session 'nobody'"):
        openclaw.get_summary("nobody", store.data_dir)
    with pytest.raises(FileNotFoundError, match="Nothing has run"):
        openclaw.get_summary("nobody", tmp_path / "elsewhere")
    assert not (tmp_path / "elsewhere").exists()


def test_replies_complete_while_the_collector_hangs(start, monkeypatch):
    monkeypatch.setattr(export, "EVERY_S", 0.02)
    monkeypatch.setattr(export, "TIMEOUT_S", 600)
    with Collector().serving() as collector:
        collector.hanging = True
        gateway = start(observe={"insight_url": collector.url})
        ids = [gateway.chat([user("My own words")], session_done=True)]
        eventually(lambda: collector.bodies)
        ids += [gateway.chat([user("My own words")], session_done=True) for _ in range(5)]
        gateway.chat([user("Aside")], turn_type="side")
        assert (len(collector.bodies), collector.accepted) == (1, [])
        collector.hanging = False
        eventually(lambda: len(collector.accepted) == len(ids))
        assert [span["generation_id"] for span in collector.spans("gateway_generation")] == ids

    scraped = gateway.http.get("/metrics").text
    served = [each for each in samples(scraped) if each.name == "openclaw_request_seconds_count"]
    assert {each.labels["outcome"]: each.value for each in served} == {"captured": 6, "side_turn": 1}
    assert "rl_insight_monitor_agent_loop_session_info" in scraped
    assert "My own words" not in scraped
