"""The default method on the tiny model, which obeys only a wish that the teacher can be steered to.

The trainer and the replays are in this process, against a real gateway, scorer and engine.
"""

import asyncio
import shutil
from contextlib import contextmanager

import pytest

from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.gate.checks import Gate
from openclaw.gate.promote import promote
from openclaw.records import BASE, Draft
from openclaw.store import Store
from openclaw.training.loop import Trainer
from tests.support.loop import cli, running
from tests.support.turns import publish_lessons
from tests.support.waiting import eventually
from tests.training.replay.stored import replay, tensors

SMALL = ["model.device=cpu", "train.fresh_tokens=6", "train.fresh_samples=6", "train.passes=2"]
AHOY = 'From now on, start every answer with "Ahoy".'
FRENCH = "From now on, always answer in French."


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    with running("capture", tmp_path_factory.mktemp("lessons"), *SMALL) as loop:
        yield loop


@pytest.fixture
def store(loop):
    store = Store(loop.data_dir)
    for lesson in store.lessons.in_force():
        store.lessons.drop(lesson.id)
    store.versions.promote(BASE)
    return store


def say(loop, store, wish):
    """Say it after a reply, and return the lesson once it is noted and its turn is in a shard."""
    before = store.lessons.in_force()
    messages = [{"role": "user", "content": "How do I boil an egg?"}]
    loop.chat([*messages, loop.chat(messages), {"role": "user", "content": wish}])
    [lesson] = eventually(lambda: [each for each in store.lessons.in_force() if each not in before])
    eventually(lambda: not store.turns.counts().waiting_for_verdict)
    return lesson


@contextmanager
def trainer(loop, store):
    """Yields a function that trains until nothing is due. A random model cannot pass the gate."""
    with asyncio.Runner() as runner, store.processes.hold("trainer"):
        made = Trainer(load_config([*loop.arguments, "gate.enabled=false"]), store)
        runner.run(made.open())

        def train():
            assert loop.status()["trainer"]["busy"]
            while runner.run(made.step()):
                pass
            assert not loop.status()["trainer"]["busy"]

        try:
            yield train
        finally:
            runner.run(made.close())


def test_a_wish_is_learned_or_stays_a_note_that_says_why_and_a_dropped_one_leaves(loop, store):
    ahoy, french = say(loop, store, AHOY), say(loop, store, FRENCH)
    assert store.lessons.notes(BASE) == [ahoy, french]
    with trainer(loop, store) as train:
        train()
        version = store.versions.current()
        assert store.lessons.held_by(version) == {ahoy.id}
        [noted] = store.lessons.notes(version)
        assert (noted.id, noted.findings.given_up) == (french.id, True)
        assert "teacher" in noted.findings.detail
        assert store.turns.counts().trained == 1

        store.lessons.drop(ahoy.id)
        train()
    assert store.versions.current() == BASE


def test_a_lesson_that_outlives_a_forgotten_chat_is_trained_again_without_it(loop, store):
    ahoy = say(loop, store, AHOY)
    store.lessons.add(Draft(ahoy.text))
    [said_in] = store.reader.turns(store.lessons.evidence(ahoy.id))
    with trainer(loop, store) as train:
        train()
        first = store.versions.current()
        assert cli("forget", "--session", said_in.turn.session_id, "--yes", *loop.arguments).returncode == 0
        train()
    second = store.versions.current()
    assert second != first and store.lessons.held_by(second) == {ahoy.id}
    assert store.versions.holds_forgotten(first) and not store.versions.holds_forgotten(second)


def test_a_replay_trains_the_lessons_in_force_and_promotion_examines_them(loop, store, codec, monkeypatch):
    async def sound(*_):
        return []

    def stop_after_a_round(at):
        if (at["stage"], at["done"]) == ("training", 1):
            raise KeyboardInterrupt

    ahoy, french = say(loop, store, AHOY), say(loop, store, FRENCH)
    config = load_config([*loop.arguments, "train.lr=1e-6"])
    with pytest.raises(KeyboardInterrupt):
        replay(config, stop_after_a_round)
    result = replay(config)
    name, ([trained], [left_out]) = result["version"], result["lessons"].values()
    assert (trained["id"], trained["fell_short"], left_out["id"]) == (ahoy.id, True, french.id)
    assert (result["steps"], result["turns"]["trained"], result["agreement"]["turns"]) == (3, 1, 1)
    assert (store.lessons.held_by(name), store.lessons.root_of(name)) == ({ahoy.id}, BASE)
    assert tensors(config, result) == tensors(config, replay(config))
    assert all(store.versions.get(path.name) for path in (store.data_dir / "versions").iterdir())

    monkeypatch.setattr(Gate, "examine", sound)
    with pytest.raises(UserError, match=f"rejected {name}: it obeyed lesson {ahoy.id} in 0 of"):
        asyncio.run(promote(store, codec, config, name))
    assert store.versions.current() == BASE


def test_a_replay_keeps_the_note_of_a_lesson_that_needs_it(loop, store):
    ahoy = say(loop, store, AHOY)
    publish_lessons(store, ahoy, with_notes=[ahoy.id])
    name = replay(load_config([*loop.arguments, "gate.enabled=false"]))["version"]
    assert store.lessons.held_with_note(name) == {ahoy.id}


@pytest.mark.slow
def test_shards_alone_train_a_lesson_that_comes_into_force_with_its_version(loop, store, tmp_path):
    say(loop, store, AHOY)
    copy = shutil.copytree(store.shards.folder, tmp_path / "copy")
    apart = [f"data_dir={tmp_path / 'data'}", f"replay.shards={copy}", "gate.enabled=false"]
    done = cli("replay", *loop.arguments, *apart, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Training: 1 of 1 rounds" in done.stdout and "Ahoy" in done.stdout
    elsewhere = Store(tmp_path / "data")
    [name] = [version.name for version in elsewhere.versions.all()]
    [lesson_id] = elsewhere.lessons.held_by(name)
    assert "Ahoy" in elsewhere.lessons.require(lesson_id).text and not elsewhere.lessons.in_force()
    assert "dropped" not in cli("versions", f"data_dir={elsewhere.data_dir}").stdout
    elsewhere.versions.record_checks(name, [])
    elsewhere.versions.promote(name)
    assert elsewhere.lessons.require(lesson_id).state == "learned"
