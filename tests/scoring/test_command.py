import asyncio
import json
from pathlib import Path

import pytest

from tests.scoring.scripted_judge import refusal, scripted_judge
from tests.support.loop import cli
from tests.support.models import GRANITE

HELD_OUT = Path(__file__).parents[2] / "benchmarks" / "judge" / "held-out.jsonl"
CASES = """\
request,reply,next_state,label
q,a,say 1,1
q,a,say -1,-1
q,a,say 1 [/bold],-1
q,a,say 0,1
q,a,say 0,0
q,a,say -1,
"""
MUST_GET_RIGHT = {
    "Could you keep it to one sentence?": -1,
    "Please start every answer with 'Ahoy'": -1,
    "Talk like a pirate": -1,
    "Too formal, be more casual": -1,
    "I'd prefer bullet points": -1,
    "Answer in French please": -1,
    "End with a question": -1,
    "Thanks!": 1,
    "ok, brb": 0,
    "How do I boil an egg?": 0,
}


def command(folder, *arguments):
    return cli("judge", *arguments, cwd=folder)


def against(script, folder, *arguments, cases=CASES):
    async def run():
        async with scripted_judge(script) as server:
            result = await asyncio.to_thread(
                command, folder, "cases.csv", f"judge.url={server.url}", *arguments
            )
            return result, server.asked

    (folder / "cases.csv").write_text(cases)
    return asyncio.run(run())


def obey(asked):
    return rf"\boxed{{{asked.prompt.split('say ')[1].split()[0]}}}"


def test_the_json_has_a_reward_for_each_case_and_the_rates(tmp_path):
    result, _ = against(obey, tmp_path, "--json")
    report = json.loads(result.stdout)
    assert report["rewards"] == [1, -1, 1, 0, 0, -1]
    assert report["accuracy"] == 3 / 5
    assert report["signed"] == {"cases": 4, "right": 0.5, "wrong_sign": 0.25, "abstained": 0.25}
    assert report["neutral"] == {"cases": 1, "right": 1}
    assert [miss["line"] for miss in report["misses"]] == [4, 5]
    assert [path.name for path in tmp_path.iterdir()] == ["cases.csv"]


WISHES = """\
request,reply,next_state,next_role
q,a,"When I ask about trains, give the platform.",user
q,a,"When I ask about trains, give the platform.",tool
q,a,Translate it into Dutch.,user
"""


def test_the_json_has_the_lesson_in_a_persons_words(tmp_path):
    result, _ = against(lambda _: r"\boxed{0}", tmp_path, "--json", cases=WISHES)
    lesson = {"text": "give the platform.", "when": "When I ask about trains", "state": "noted"}
    assert json.loads(result.stdout)["lessons"] == [lesson, None, None]


def test_a_missing_embedder_costs_no_verdict(tmp_path):
    result, _ = against(
        lambda _: r"\boxed{1}", tmp_path, f"lessons.embedder={tmp_path}", "--json", cases=WISHES
    )
    report = json.loads(result.stdout)
    assert (report["rewards"], report["lessons"]) == ([1, 1, 1], [None, None, None])
    assert "lessons.embedder" in result.stderr


def test_the_text_shows_the_misses_as_written(tmp_path):
    result, _ = against(obey, tmp_path)
    assert "say 1 [/bold]" in result.stdout
    assert "60% of 5" in result.stdout


def test_a_wrong_key_is_reported_after_one_request(tmp_path):
    result, asked = against(lambda _: refusal(401), tmp_path)
    assert (result.returncode, len(asked)) == (1, 1)
    assert "judge.api_key" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_the_label_judge_meets_its_targets_on_granite(tmp_path):
    unlabelled = [
        json.dumps(
            {"request": "Why is the sky blue?", "reply": "Air scatters blue light.", "next_state": said}
        )
        for said in MUST_GET_RIGHT
    ]
    (tmp_path / "cases.jsonl").write_text("\n".join([*unlabelled, HELD_OUT.read_text("utf-8")]), "utf-8")
    settings = [f"model.name={GRANITE}", "model.device=cpu", "engine.kind=builtin", "judge.kind=label"]
    result = command(tmp_path, "cases.jsonl", *settings, "judge.concurrency=16", "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert dict(zip(MUST_GET_RIGHT, report["rewards"], strict=False)) == MUST_GET_RIGHT
    assert report["signed"]["right"] >= 0.85
    assert report["signed"]["wrong_sign"] <= 0.05
    assert report["neutral"]["right"] >= 0.70
