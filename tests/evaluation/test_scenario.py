import asyncio
from dataclasses import replace

import pytest
from starlette.responses import Response

from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.evaluation import servers, subjects
from openclaw.evaluation.demo import ASIDES, SCOPED_WISH, Demo
from openclaw.evaluation.personas import everyday_questions, load_persona
from openclaw.evaluation.scenario import PRAISE, Scenario, Simulator, has_adapted
from openclaw.evaluation.servers import connect, simulator_server
from openclaw.evaluation.subjects import LearningLoop, PromptMemory
from tests.evaluation.scripted_gateway import ANSWERS, REFUSAL, ScriptedGateway, bold, plain

PROSE = Scenario(load_persona("prose"), everyday_questions(4), turns=8)


@pytest.fixture(scope="module")
def _served():
    gateway = ScriptedGateway()
    with gateway.serving() as gateway.server:
        yield gateway


@pytest.fixture
def gateway(_served, monkeypatch):
    monkeypatch.setattr(servers, "RETRY_DELAYS_S", (0, 0))
    _served.__init__()
    return _served


def teach(gateway, scenarios, limit, kind=LearningLoop):
    """The conversations of each scenario, and each scenario's examination after the last."""

    async def run():
        async with connect(gateway.server) as client:
            subject = kind(client)
            await scenarios[0].examine(subject)
            held = [[each async for each in scenario.teach(subject, limit)] for scenario in scenarios]
            return held, [await scenario.examine(subject) for scenario in scenarios]

    return asyncio.run(run())


def test_the_person_asks_for_rewrites_until_satisfied_and_stops_once_the_model_has_adapted(gateway):
    gateway.answer = lambda body: (
        plain if len(body["messages"]) > 3 or gateway.conversations_ended > 1 else bold
    )(body)
    [held], [after] = teach(gateway, [PROSE], 72)
    assert [len(each.exchanges) for each in held] == [3, 3, 1, 1, 1]
    assert has_adapted(held) and all(each.passed for each in after)
    assert held[0].said[:2] == held[0].complaints and held[0].said[2] in PRAISE
    first = gateway.main_turns[:4]
    assert [len(body["messages"]) for body in first] == [1, 3, 5, 7]
    assert len({body["session_id"] for body in first}) == 1 and first[-1]["session_done"]
    assert not {body["messages"][0]["content"] for body in gateway.main_turns} & {
        each.question for each in after
    }


def test_a_stubborn_model_meets_both_limits(gateway):
    [held], _ = teach(gateway, [PROSE], 2)
    assert [len(each.complaints) for each in held] == [8, 8]
    assert "7 rewrites in vain" in held[0].line


def test_refusing_meets_the_preference_and_never_passes(gateway):
    gateway.answer = lambda body: REFUSAL
    [held], [after] = teach(gateway, [PROSE], 5)
    assert len(held) == 5 and not has_adapted(held)
    assert all(each.liked and not each.passed for each in after)


def test_the_baseline_keeps_two_scenarios_in_its_prompt_and_trains_nothing(gateway):
    def follow_notes(body):
        notes = body["messages"][0]["content"] if body["messages"][0]["role"] == "system" else ""
        return "Ahoy! " * ("Ahoy" in notes) + (plain if "lists" in notes else bold)(body)

    gateway.answer = follow_notes
    scenarios = [replace(PROSE, turns=1), replace(PROSE, turns=1, persona=load_persona("opening"))]
    held, exams = teach(gateway, scenarios, 72, PromptMemory)
    assert [len(each) for each in held] == [4, 4]
    assert all(each.passed for exam in exams for each in exam)
    assert {body["model"] for body in gateway.requests} == {"openclaw-rl@base"}


def test_without_lessons_the_demo_complains_once_a_conversation_until_eight_replies_are_good(gateway):
    gateway.answer = lambda body: (plain if gateway.conversations_ended >= 4 else bold)(body)
    report = asyncio.run(Demo(load_config(["combine", "train.batch_size=1"])).run(gateway.server, print))
    assert [each.passed for each in report.conversations] == [False] * 4 + [True] * 8
    assert [sum(each.passed for each in exam) for exam in (report.before, report.after)] == [0, 16]
    assert [body["max_tokens"] for body in gateway.main_turns].count(80) == gateway.conversations_ended == 12


def test_the_demo_says_each_thing_once_and_marks_what_came_of_it(gateway):
    after = {
        "How do I make guacamole?": "Yum! Mash an avocado.",
        "What goes into a pancake batter?": "Flour, eggs and milk.",
        "What is my dog's name?": "Biscuit.",
        "Write a line to congratulate Maya.": "Well done, Maya 🎉",
        "Which planet is the largest?": "The largest is Jupiter.",
    }
    said, lines = [], []

    def answer(body):
        question = body["messages"][0]["content"]
        if body.get("session_done"):
            said.append((body["messages"][-1]["content"], gateway.status["paused"]))
            noted = {"text": "Answer in French.", "when": "history", "state": "noted"}
            gateway.lessons = [noted | {"id": id_} for id_ in ["kept", "scoped"][: 1 + said[-1][1]]]
        if question in ANSWERS:
            return (plain if len(said) > len(ASIDES) else bold)(body)
        return after[question] if question in after and said else "Who knows."

    gateway.answer = answer
    report = asyncio.run(Demo(load_config()).run(gateway.server, lines.append))
    first, second, third, complaint, *praise = (words for words, paused in said if not paused)
    assert {first, second, third} == {*ASIDES.values()} and complaint in PROSE.persona.complaints
    assert {*praise} <= {*PRAISE} and said[-1] == (SCOPED_WISH[1], True) and not gateway.status["paused"]
    assert [lesson["id"] for lesson in report.lessons] == ["kept"]
    assert [each.passed for each in report.conversations] == [False, True, True, True]
    assert [sum(each.passed for each in exam) for exam in (report.before, report.after)] == [0, 16]
    assert [each.passed_after for each in report.probes] == [True, False, True, False, True, False, False]
    assert not any(each.passed_before for each in report.probes)
    assert "  noted     Answer in French. (history)" in lines
    assert {body["model"] for body in gateway.requests} == {"openclaw-rl"}, "no other name carries notes"


def test_the_demo_does_not_undo_your_pause(gateway):
    gateway.answer, gateway.status["paused"] = lambda body: "Hm.", True
    with pytest.raises(UserError, match="paused"):
        asyncio.run(Demo(load_config()).run(gateway.server, print))
    assert gateway.status["paused"]


def test_rejected_updates_do_not_stop_a_scenario_but_a_dead_judge_does(gateway, monkeypatch):
    monkeypatch.setattr(subjects, "_STALL_TIMEOUT_S", 0.2)
    gateway.status["alerts"] = {"trainer_rejections": "The last 3 updates were rejected."}
    gateway.status["trainer"]["busy"] = True

    async def settle():
        async with connect(gateway.server) as client:
            asyncio.get_running_loop().call_later(0.7, gateway.status["trainer"].update, {"busy": False})
            await LearningLoop(client).wait_for_learning(finish=True)

    asyncio.run(settle())
    gateway.status["alerts"]["judge"] = "The judge is down."
    gateway.status["turns"]["waiting_for_verdict"] = 1
    with pytest.raises(UserError, match=r"cannot go on\. The judge is down"):
        asyncio.run(settle())


def test_the_next_conversation_waits_for_a_lesson_that_is_being_drawn(gateway):
    waiting = gateway.status["lessons"]
    waiting["waiting_to_be_drawn"] = 1

    async def settle():
        async with connect(gateway.server) as client:
            asyncio.get_running_loop().call_later(0.2, waiting.update, {"waiting_to_be_drawn": 0})
            await LearningLoop(client).wait_for_learning(finish=False)
            return waiting["waiting_to_be_drawn"]

    assert asyncio.run(settle()) == 0


def improvise(gateway, tmp_path, path="", liked=False):
    url = gateway.server.address.url + path
    config = load_config([f"eval.simulator_url={url}", "eval.simulator_api_key=sesame"])
    messages = [{"role": "user", "content": "How?"}, {"role": "assistant", "content": "**So.**"}]

    async def run(server):
        async with connect(server) as client:
            return await Simulator(client, None, 0).respond(PROSE.persona, messages, liked, 0)

    with simulator_server(config, tmp_path) as server:
        return asyncio.run(run(server))


@pytest.mark.parametrize("path", ["", "/v1/", "/v1/chat/completions"])
def test_a_model_at_a_url_words_the_complaint(gateway, tmp_path, path):
    answers = iter(
        [Response(status_code=429), Response(status_code=400), None, '<think>Hm.</think> "No bold!"']
    )
    gateway.answer = lambda body: next(answers)
    assert improvise(gateway, tmp_path, path) == "No bold!"
    body = gateway.requests[-1]
    assert (body["model"], gateway.headers["authorization"]) == ("listed", "Bearer sesame")
    assert "max_tokens" not in body
    assert all(part in body["messages"][0]["content"] for part in ("plain prose", "**So.**", "what is wrong"))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Response("Bad key sesame", 401), "401. Check its key"),
        (Response("Busy", 503), "503"),
        (Response("<html>"), "Check its URL"),
        (Response("[]"), "not answer with a chat completion"),
        (" ", "said nothing"),
    ],
)
def test_a_failing_simulator_is_named_and_never_becomes_feedback(gateway, tmp_path, answer, message):
    gateway.answer = lambda body: answer
    with pytest.raises(UserError, match=f"The simulator .*{message}") as failure:
        improvise(gateway, tmp_path)
    assert "sesame" not in str(failure.value)
