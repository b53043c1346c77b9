"""What goes wrong around a step on lessons. The teacher is scripted, and no weights are trained."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

from openclaw.config import load_config
from openclaw.lessons import curriculum
from openclaw.lessons.rules import Reach
from openclaw.lessons.scope import Scopes
from openclaw.lessons.teacher import Prompt, Teacher
from openclaw.model.codec import TemplateError
from openclaw.observe.lessons import lessons_document
from openclaw.records import BASE, Draft, Findings, LessonKind, LessonState
from openclaw.store.forgetting import forget
from openclaw.training import lesson_loop
from openclaw.training.status import TrainerStatus
from tests.support.scripted_model import ScriptedModels
from tests.support.turns import add_judged, publish_lessons

AHOY = Draft('Start with "Ahoy".')
CHEF = Draft('Start with "Chef:".', "I ask about cooking")


@pytest.fixture
def step(store, codec, tiny_model, embedder, monkeypatch):
    """Runs one step, calls `meanwhile` where the weights would be trained, and returns the rounds."""
    monkeypatch.setattr(lesson_loop, "load_version", lambda *_: None)
    monkeypatch.setattr(lesson_loop, "replica_clients", lambda _: nullcontext())

    def run(*settings, meanwhile=lambda: None):
        rounds = []

        async def lesson_teacher(*_):
            return ScriptedModels(codec).teacher(store, tiny_model)

        async def run_minibatches(batches, state):
            meanwhile()
            prompts = [codec.decode(sample.prompt_ids) for batch in batches for sample in batch]
            rounds.append(SimpleNamespace(prompts=prompts, state=state))
            return SimpleNamespace(state=len(rounds), metrics={}, save=lambda _: None)

        async def examine(*_):
            return []

        small = [
            f"model.name={tiny_model}",
            "model.device=cpu",
            "gate.enabled=false",
            "train.fresh_samples=3",
        ]
        config = load_config([*small, *settings])
        backend = SimpleNamespace(lesson_teacher=lesson_teacher, run_minibatches=run_minibatches)
        gate, status = SimpleNamespace(examine=examine), TrainerStatus(store)
        trainer = lesson_loop.LessonTrainer(config, store, backend, gate, status, Scopes(embedder))
        assert asyncio.run(trainer.step())
        return rounds

    return run


def test_a_lesson_whose_requests_the_teacher_had_to_write_never_loses_its_note(store, step, monkeypatch):
    async def more_like(*_):
        return [Prompt(f"When is stage {number} of Project Falcon due?") for number in range(30)]

    monkeypatch.setattr(curriculum, "_more_like", more_like)
    falcon = store.lessons.add(Draft('Start with "Falcon:".', "I ask about Project Falcon"))
    [only] = step()
    assert any(falcon.text in prompt for prompt in only.prompts)
    assert store.lessons.held_with_note(store.versions.current()) == {falcon.id}


def test_a_lesson_with_no_examples_left_is_still_held_and_can_be_dropped(store, step):
    retry = store.lessons.add(Draft("Call `run` without `shell`.", kind=LessonKind.RETRY))
    publish_lessons(store, retry)
    ahoy = store.lessons.add(AHOY)
    step()
    assert store.lessons.held_by(store.versions.current()) == {retry.id, ahoy.id}
    store.lessons.drop(retry.id)
    step()
    assert store.lessons.held_by(store.versions.current()) == {ahoy.id}


def test_a_step_is_void_if_a_chat_is_forgotten_though_its_lesson_stays(store, step):
    store.lessons.add(AHOY, add_judged(store).turn_id)
    store.lessons.add(AHOY)
    step(meanwhile=lambda: forget(store, session_id="session"))
    assert store.versions.current() == BASE and store.lessons.training_due()


@pytest.mark.parametrize("cause", ["template", "train.max_tokens"])
def test_a_lesson_that_cannot_be_put_in_a_minibatch_stays_a_note(store, step, monkeypatch, cause):
    async def minibatches(*_):
        if cause == "template":
            raise TemplateError("The model's chat template refused the request.")
        return []

    monkeypatch.setattr(lesson_loop.Course, "minibatches", minibatches)
    store.lessons.add(AHOY)
    step()
    [noted] = store.lessons.notes(store.versions.current())
    assert cause in noted.findings.detail and not store.lessons.training_due()


def test_dropping_one_lesson_does_not_train_another_that_was_given_up(store, step):
    dropped, ahoy = store.lessons.add(replace(AHOY, text="No lists.")), store.lessons.add(AHOY)
    publish_lessons(store, dropped, ahoy)
    store.lessons.record_findings(ahoy.id, Findings("you had to say it again", given_up=True))
    store.lessons.drop(dropped.id)
    step()
    assert [lesson.id for lesson in store.lessons.notes(store.versions.current())] == [ahoy.id]
    assert not store.lessons.training_due()


def test_another_model_learns_the_lessons_anew_and_the_first_loses_what_was_dropped_meanwhile(store, step):
    store.bind_model("first")
    dropped, ahoy = store.lessons.add(replace(AHOY, text="No lists.")), store.lessons.add(AHOY)
    publish_lessons(store, dropped, ahoy)
    store.change_model("second")
    store.lessons.drop(dropped.id)
    step()
    relearned = store.versions.get(store.versions.current())
    assert (relearned.parent, store.lessons.held_by(relearned.name)) == (BASE, {ahoy.id})
    store.change_model("first")
    step()
    assert store.versions.current() != relearned.name
    assert store.lessons.held_by(store.versions.current()) == {ahoy.id}


def test_a_lesson_that_was_ignored_counts_for_more_in_the_next_round_and_is_then_given_up(
    store, step, monkeypatch
):
    emphases, minibatches = [], lesson_loop.Course.minibatches

    async def watched(course, focus, attempt, emphasis):
        emphases.append(emphasis)
        return await minibatches(course, focus, attempt, emphasis)

    async def plain(teacher, version, prompt, sampling, notes):
        return (await teacher.example(prompt, [])).reply

    monkeypatch.setattr(lesson_loop.Course, "minibatches", watched)
    monkeypatch.setattr(Teacher, "ask", plain)
    ahoy = store.lessons.add(AHOY)
    step("gate.enabled=true")
    assert emphases == [{}, {ahoy.id: 2.0}] * 2  # without its note, and with it
    assert store.versions.current() == BASE and store.lessons.get(ahoy.id).findings.given_up


@pytest.fixture
def needs_the_note(monkeypatch):
    """Every version obeys the notes that it is shown, and nothing else."""

    async def ask(teacher, version, prompt, sampling, notes):
        return (await teacher.example(prompt, notes, Reach.SOME)).reply

    monkeypatch.setattr(Teacher, "ask", ask)


@pytest.mark.usefixtures("needs_the_note")
def test_a_lesson_that_the_weights_cannot_hold_alone_keeps_its_note_and_is_trained_with_it(store, step):
    chef = store.lessons.add(CHEF)
    rounds = step("gate.enabled=true")
    assert [each.state for each in rounds] == [None, 1, None]  # the last starts over
    shown = [sum(CHEF.text in prompt for prompt in each.prompts) for each in rounds]
    assert shown[:2] == [0, 0] and 0 < shown[2] < len(rounds[2].prompts)
    version, [entry] = store.versions.current(), lessons_document(store)["lessons"]
    assert store.lessons.held_with_note(version) == {chef.id} and not store.lessons.training_due()
    assert [lesson.id for lesson in store.lessons.notes(version)] == [chef.id]
    assert (entry["state"], entry["learned_in"]) == (LessonState.NOTED, None)
    assert "trained to follow" in entry["why"] and "8 of 8" in entry["why"]
    store.lessons.drop(chef.id)
    step()
    assert store.versions.current() == BASE


@pytest.mark.usefixtures("needs_the_note")
def test_an_earlier_lesson_that_is_lost_gets_its_note_back_and_does_not_block_the_next(store, step):
    chef = store.lessons.add(CHEF)
    publish_lessons(store, chef)
    penny = store.lessons.add(Draft('Start with "Penny:".', "I ask about personal finance"))
    step("gate.enabled=true")
    assert store.lessons.held_with_note(store.versions.current()) == {chef.id, penny.id}


def test_a_note_is_kept_and_rehearsed_when_other_lessons_come_and_go(store, step):
    dropped, chef = store.lessons.add(replace(AHOY, text="No lists.")), store.lessons.add(CHEF)
    publish_lessons(store, dropped, chef, with_notes=[chef.id])
    added = Draft('Start with "Penny:".', "I ask about personal finance")
    for change in (lambda: store.lessons.drop(dropped.id), lambda: store.lessons.add(added)):
        change()
        [trained] = step()
        assert store.lessons.held_with_note(store.versions.current()) == {chef.id}
        assert any(CHEF.text in prompt for prompt in trained.prompts)
        assert not any(added.text in prompt for prompt in trained.prompts)


def test_a_note_that_came_back_with_a_later_lesson_goes_again_with_it(store, step):
    chef, later = store.lessons.add(CHEF), store.lessons.add(AHOY)
    publish_lessons(store, chef)
    publish_lessons(store, chef, later, with_notes=[chef.id])
    store.lessons.drop(later.id)
    step()
    assert store.lessons.get(chef.id).state is LessonState.LEARNED


@pytest.mark.parametrize("later", [[], [AHOY]], ids=["the last", "before one that now fails"])
def test_dropping_a_lesson_never_costs_the_ones_that_were_learned_before_it(store, step, monkeypatch, later):
    async def plain(teacher, version, prompt, sampling, notes):
        return (await teacher.example(prompt, [], Reach.SOME)).reply

    monkeypatch.setattr(Teacher, "ask", plain)
    chef, dropped = store.lessons.add(CHEF), store.lessons.add(Draft("No lists."))
    publish_lessons(store, chef)
    publish_lessons(store, chef, dropped, *map(store.lessons.add, later))
    store.lessons.drop(dropped.id)
    step("gate.enabled=true")
    assert store.lessons.held_by(store.versions.current()) == {chef.id}
    assert [each.text for each in store.lessons.untrained()] == [each.text for each in later]
