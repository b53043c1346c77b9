"""One trainer for several people, on a real backend. No engine runs, so nothing examines the versions."""

import asyncio
import math
import shutil
from collections import UserList
from contextlib import contextmanager, nullcontext

import pytest

from openclaw.engine.client import EngineError
from openclaw.gate.checks import Gate
from openclaw.observe.status import status
from openclaw.records import BASE, Draft
from openclaw.store import Store
from openclaw.store.people import People
from openclaw.training import loop, step, turn_loop
from openclaw.training import status as trainer_status
from openclaw.training.loop import Trainer
from tests.support.turns import add_judged
from tests.support.waiting import until
from tests.training.replay.stored import judged, settings, tensors

pytestmark = pytest.mark.usefixtures("one_codec")


@pytest.fixture
def people(store, monkeypatch):
    monkeypatch.setattr("openclaw.store.activity._SCAN_SHARE", math.inf)  # every change shows at once
    return People(store)


@pytest.fixture
def examined(monkeypatch):
    """Whose candidates came to the gate, in order. `meanwhile` runs there for the person whom it names."""

    async def examine(gate, *_):
        names.append(gate._store.person)
        names.meanwhile.get(gate._store.person, lambda: None)()
        return []

    names = UserList()
    names.meanwhile = {}
    monkeypatch.setattr(turn_loop, "replica_clients", lambda _: nullcontext())
    monkeypatch.setattr(Gate, "examine", examine)
    return names


def add(people, name):
    return people.store(people.add(name)[0])


def complain(store, *numbers):
    for number in numbers:
        add_judged(store, judged(number).turn, hints=[f"Use plain prose, {number} times."])


@contextmanager
def trainer(store):
    """Yields a function that runs the trainer until a condition holds. Each turn is a step."""
    config = settings(store.data_dir, "train.batch_size=1", "train.lr=1e-2")
    with asyncio.Runner() as runner, store.processes.hold("trainer"):
        made = Trainer(config, store)
        runner.run(made.open())

        async def run(condition):
            task = asyncio.create_task(made.run())
            await until(lambda: task.done() or condition())
            if not task.cancel():
                task.result()

        try:
            yield lambda condition: runner.run(run(condition))
        finally:
            runner.run(made.close())


def trained(store):
    return store.turns.counts().trained


def test_people_take_turns_on_one_model_and_leave_no_trace_in_each_other(
    store, people, examined, monkeypatch
):
    def weights(whose):
        return tensors(settings(whose.data_dir), {"version": whose.versions.current()})

    def arrive():
        examined.meanwhile.clear()
        complain(add(people, "late"), 9)
        seen.extend(status(each)["trainer"] for each in (store, second))

    loaded, seen, open_backend = [], [], step.open_backend
    monkeypatch.setattr(step, "open_backend", lambda config: loaded.append(config) or open_backend(config))
    second = add(people, "second")
    complain(store, 3, 4, 5, 6)
    complain(second, 1, 2)
    examined.meanwhile["default"] = arrive
    with trainer(store) as run:
        run(lambda: trained(store) == 4)
        assert examined == ["default", "second", "late", "default", "second", "default", "default"]
        assert [(each["phase"], each["busy"]) for each in seen] == [("publishing", True), ("idle", True)]
        assert len(loaded) == 1 and not status(second)["trainer"]["busy"]
        assert second.versions.current() in status(second)["trainer"]["last_step"]

    alone = Store(store.data_dir.with_name("alone"))
    complain(alone, 1, 2)
    with trainer(alone) as run:
        run(lambda: trained(alone) == 2)
    assert weights(second) == weights(alone) != weights(store)


def test_one_persons_pause_damage_failure_or_removal_holds_up_nobody(
    store, people, examined, monkeypatch, caplog
):
    def fail():
        raise EngineError("It cannot be loaded.", status=500)

    monkeypatch.setattr(trainer_status, "_RETRY_S", 0)
    paused, failing, leaving, last = (add(people, name) for name in ("paused", "failing", "leaving", "last"))
    complain(store, 0)
    with trainer(store) as run:
        run(lambda: trained(store))
    shutil.rmtree(store.versions.folder(store.versions.current()))
    paused.versions.set_paused(True)
    examined.meanwhile = {"failing": fail, "leaving": lambda: people.remove("leaving")}
    for each in (store, paused, failing, leaving, last):
        complain(each, 1)

    with trainer(store) as run:
        run(lambda: trained(last))
        assert [each.turns.counts().ready for each in (store, paused, failing)] == [1, 1, 1]
        assert [status(each)["trainer"]["phase"] for each in (store, last)] == ["halted", "idle"]
        assert "trainer_waiting" in status(failing)["alerts"] and not status(last)["alerts"]
        assert leaving.data_dir.is_file() and failing.versions.candidate() is None
        assert f"{failing.person_id} is put off" in caplog.text and "failing" not in caplog.text

        store.versions.rollback(BASE)
        paused.versions.set_paused(False)
        run(lambda: trained(paused) and not store.turns.counts().ready)
        assert store.versions.current() != BASE and not store.health.alerts()


def test_a_person_whose_step_keeps_crashing_the_trainer_is_halted(store, people, examined, monkeypatch):
    monkeypatch.setattr(loop, "_CRASHES", 2)
    examined.meanwhile["default"] = lambda: 1 / 0
    complain(store, 1)
    complain(second := add(people, "second"), 1)
    with trainer(store) as run, pytest.raises(ZeroDivisionError):
        run(lambda: False)
    with trainer(store) as run:
        run(lambda: trained(second))
    assert "keeps crashing" in store.health.alerts()["trainer_halted"]


def test_an_idle_person_is_looked_at_once_and_one_who_waits_for_quiet_again(store, people, monkeypatch):
    async def step_for(_, whose, step_for=Trainer._step_for):
        looked_at.append(whose.person)
        return await step_for(_, whose)

    async def poll():
        for _ in range(3):
            assert not await made.step()

    looked_at = []
    monkeypatch.setattr("openclaw.store.activity.LINGER_S", 0)
    monkeypatch.setattr(loop, "_QUIET_POLL_S", 0)
    monkeypatch.setattr(Trainer, "_step_for", step_for)
    add(people, "idle")
    add(people, "waiting").lessons.add(Draft("No lists."))
    made = Trainer(settings(store.data_dir, "train.method=distill", "train.quiet_s=600"), store)
    asyncio.run(poll())
    assert (looked_at.count("idle"), looked_at.count("waiting")) == (1, 3)
