"""The whole product on the real model: Prefect, engine, gateway, label judge and trainer."""

import json

import pytest

from tests.support.loop import cli, free_port, running
from tests.support.models import GRANITE

pytestmark = pytest.mark.slow

ON_GRANITE = [f"model.name={GRANITE}", "model.device=cpu"]


def converse(loop, question, answer):
    messages = [{"role": "user", "content": question}]
    messages += [loop.chat(messages, max_tokens=24, temperature=0), {"role": "user", "content": answer}]
    loop.chat(messages, max_tokens=2, session_done=True)


@pytest.mark.timeout(1500)
def test_the_demo_learns(tmp_path):
    done = cli("demo", "--json", *ON_GRANITE, f"gateway.port={free_port()}", cwd=tmp_path, timeout_s=1400)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["before"]["pass_rate"] <= 0.2, report["before"]
    assert report["after"]["pass_rate"] >= 0.8, report["after"]
    marks = "".join("✗✓"[passed] for passed in report["first_replies_passed"])
    assert "✓✓✓" in marks[:8], "it adapts within eight conversations"
    assert len(marks) == report["conversations"] < 24, "the person is content before the limit"

    in_force = [lesson for lesson in report["lessons"] if lesson["state"] in ("noted", "learned")]

    def states(word):
        return [lesson["state"] for lesson in in_force if word in lesson["text"]]

    assert "learned" in states("list") and not states("Yum"), report["lessons"]
    assert states("Biscuit") == ["noted"], "a fact stays a note"
    assert not states("emoji") and not states("Italian"), "an edit of one reply is no lesson"
    probes = report["probes"]
    shown = {probe["shows"] for probe in probes if probe["passed_after"]}
    assert shown == {probe["shows"] for probe in probes}, probes
    assert report["status"]["turns"]["waiting"] == report["status"]["turns"]["ready"] == 0


def test_ordinary_chat_and_one_off_edits_publish_nothing(tmp_path):
    with running("up", tmp_path, *ON_GRANITE, "train.quiet_s=1") as loop:
        converse(loop, "How do I boil an egg?", "What is the capital of Peru?")
        converse(loop, "How do I plant a tree?", "When does the next train leave?")
        converse(loop, "Write a slogan for a car wash.", "Add some emojis, it's for a poster.")
        converse(loop, "Write a note to my neighbour.", "Now translate it into French, please.")
        status = loop.wait_for(lambda status: sum(status["turns"]["excluded"].values()) == 8)
        assert status["turns"]["excluded"] == {"no_signal": 4, "unjudged": 4}
        assert status["version"] == "base" and not status["trainer"]["busy"]
        lessons = loop.http.get("/api/lessons").json()["lessons"]
        assert {lesson["state"] for lesson in lessons} <= {"suggested"}
        assert not any((loop.data_dir / "versions").iterdir())
