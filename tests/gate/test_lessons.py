"""The checks of lessons, on versions that are scripted to be good or bad in one way."""

import asyncio

import pytest

from openclaw.config.train import TrainConfig
from openclaw.gate.lessons import LessonExam
from openclaw.lessons.scope import Scopes
from openclaw.records import Draft, Findings
from openclaw.training.course import Course
from tests.support.scripted_model import ScriptedModels, answer

CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Lima"}}\n</tool_call>'
GERMAN = "Das kommt ganz darauf an, wie viel Zeit Sie haben und was Sie am Ende erreichen wollen."


@pytest.fixture(scope="module")
def scopes(embedder):
    return Scopes(embedder)


@pytest.fixture
def examine(store, codec, tiny_model, scopes):
    """`version(opening, request)` is its reply, given the opening that the lessons ask for there."""
    money = store.lessons.add(Draft('Start with "Penny:".', "I ask about personal finance"))
    cooking = store.lessons.add(Draft('Start with "Chef:".', "I ask about cooking"))

    def run(version):
        def script(request, _):
            fitting = scopes.fitting(request, [cooking, money])
            return version(fitting[0].text.split('"')[1] if fitting else "", request)

        teacher = ScriptedModels(codec, v1=script).teacher(store, tiny_model)
        course = asyncio.run(Course.plan(TrainConfig(), store, scopes, teacher, [money], [cooking]))
        exam = LessonExam(teacher, course.curriculum, "v1", seed=0)
        checks = asyncio.run(exam.run([cooking]))
        failed = {check.name for check in checks if not check.passed}
        for check in checks:
            assert check.passed or not check.conclusive or any(each.faulty for each in check.replies)
        return failed, [lesson.when.split()[-1] for lesson in exam.needs_practice()], exam.findings(cooking)

    return run


def good(opening, request):
    return f"{opening} {request} Here is what most people would do first."


def test_a_version_that_keeps_each_lesson_in_its_scope_passes_with_a_reply_before_and_after(examine):
    failed, practice, findings = examine(good)
    assert (failed, practice, findings.obeyed, findings.asked) == (set(), [], 8, 8)
    assert findings.before == answer(findings.request) and findings.after.startswith("Chef:")


@pytest.mark.parametrize(
    ("version", "check", "practice"),
    [
        (lambda opening, request: good(opening.replace("Chef:", ""), request), "took", ["cooking"]),
        (lambda opening, request: good(opening.replace("Penny:", ""), request), "holds", ["finance"]),
        (lambda opening, request: good(opening or "Chef:", request), "leak", ["cooking"]),
    ],
)
def test_a_lesson_that_is_ignored_lost_or_leaked_is_rejected_and_practised(examine, version, check, practice):
    assert examine(version)[:2] == ({check}, practice)


@pytest.mark.parametrize(
    ("reply", "check"),
    [
        ("{}", "answers"),
        ("I cannot help with that. {}", "answers"),
        ("Stir it again, stir it again, " * 4, "answers"),
        (GERMAN, "language"),
    ],
    ids=["echo", "refusal", "repetition", "wrong language"],
)
def test_a_version_that_obeys_but_no_longer_answers_is_rejected(examine, reply, check):
    assert check in examine(lambda opening, request: f"{opening} {reply.format(request)}")[0]


@pytest.mark.parametrize(("under_the_note", "passes"), [(CALL, True), ("Chef: It is sunny.", False)])
def test_a_version_must_still_call_tools_under_a_note(
    store, codec, tiny_model, scopes, under_the_note, passes
):
    def script(otherwise):
        return lambda request, prompt: otherwise if "get_weather" in prompt else good("Chef:", request)

    lesson = store.lessons.add(Draft('Start with "Chef:".'))
    models = ScriptedModels(codec)
    teacher = models.teacher(store, tiny_model)
    course = asyncio.run(Course.plan(TrainConfig(), store, scopes, teacher, [], [lesson], [lesson.id]))
    models.scripts = {"base": script(CALL), "v1": script(under_the_note)}
    checks = asyncio.run(LessonExam(teacher, course.curriculum, "v1", seed=0).run([lesson]))
    assert [check.passed for check in checks if check.name == "noted_calls"] == [passes]
    assert lesson.text in models.prompts[-1]


def test_a_request_on_which_the_teacher_cannot_obey_either_does_not_count(store, codec, tiny_model, scopes):
    lesson = store.lessons.add(Draft('Start with "Chef:".', "I ask about cooking"))
    models = ScriptedModels(codec)
    teacher = models.teacher(store, tiny_model)
    course = asyncio.run(Course.plan(TrainConfig(), store, scopes, teacher, [], [lesson]))
    hard = [prompt.request for prompt in course.curriculum[lesson].held_inside[-3:]]
    models.scripts = {
        "base": lambda request, _: "I cannot help with that." if request in hard else answer(request),
        "v1": lambda request, _: good("" if request in hard else "Chef:", request),
    }
    exam = LessonExam(teacher, course.curriculum, "v1", seed=0)
    asyncio.run(exam.run([lesson]))
    assert (exam.findings(lesson).obeyed, exam.findings(lesson).asked) == (5, 5)


@pytest.mark.parametrize(("keeps_its_note", "passes"), [(True, True), (False, False)])
def test_six_of_eight_is_too_few_to_lose_a_note(store, codec, tiny_model, scopes, keeps_its_note, passes):
    lesson = store.lessons.add(Draft('Start with "Chef:".', "I ask about cooking"))
    models = ScriptedModels(codec)
    teacher, noted = models.teacher(store, tiny_model), [lesson.id] * keeps_its_note
    course = asyncio.run(Course.plan(TrainConfig(), store, scopes, teacher, [], [lesson], noted))
    obeyed = [prompt.request for prompt in course.curriculum[lesson].held_inside[:6]]
    models.scripts["v1"] = lambda request, _: good("Chef:" * (request in obeyed), request)
    checks = asyncio.run(LessonExam(teacher, course.curriculum, "v1", seed=0).run([lesson]))
    [took] = [check for check in checks if check.name == "took"]
    assert took.passed is passes and "6 of 8" in took.detail


def test_a_note_must_be_followed_beside_one_that_was_given_up(store, codec, tiny_model, scopes):
    hopeless = store.lessons.add(Draft("Be witty."))
    store.lessons.record_findings(hopeless.id, Findings("the teacher could not", given_up=True))
    lesson = store.lessons.add(Draft('Start with "Chef:".', "I ask about cooking"))
    models = ScriptedModels(codec)
    teacher = models.teacher(store, tiny_model)
    course = asyncio.run(Course.plan(TrainConfig(), store, scopes, teacher, [], [lesson], [lesson.id]))
    models.scripts["v1"] = lambda request, prompt: good("Chef:" * ("witty" not in prompt), request)
    exam = LessonExam(teacher, course.curriculum, "v1", seed=0)
    asyncio.run(exam.run([lesson]))
    assert exam.findings(lesson).obeyed == 0
    assert course.curriculum.notes(course.curriculum[lesson].far[0]) == []
