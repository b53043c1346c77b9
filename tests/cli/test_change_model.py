"""`change-model`, and what the store does for it."""

import os
import pty
import shlex
import socket
import subprocess

import pytest

from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.records import BASE, Draft, Findings, LessonState
from openclaw.store import Store, forgetting
from openclaw.store.models import Models, OtherModel
from openclaw.store.people import People
from openclaw.store.scan import Scan
from openclaw.training.replay.plan import make_plan
from tests.support.loop import COMMAND
from tests.support.turns import add_judged, make_turn, publish_lessons


@pytest.fixture
def old(tmp_path, store):
    """The name of the store's model."""
    (folder := tmp_path / "old model").mkdir()
    (folder / "config.json").write_text("{}")
    store.bind_model(str(folder))
    return str(folder)


@pytest.fixture
def new(tiny_model):
    return str(tiny_model.resolve())


@pytest.fixture
def change(run, store):
    return lambda name, *more: run("change-model", f"model.name={name}", f"data_dir={store.data_dir}", *more)


def use(store, model):
    """Two versions, a lesson that they hold, one that was given up on, and a turn that waits."""
    turn = add_judged(store, make_turn(model=model, profile=store.person))
    learned, hard = (store.lessons.add(Draft(text)) for text in ("Be brief.", "Rhyme."))
    store.lessons.record_findings(hard.id, Findings("it never rhymed", given_up=True))
    store.examples.put(b"key", {"text": "By the old base."}, [learned.id], None)
    return turn, [publish_lessons(store, learned), publish_lessons(store, learned)]


def files(store):
    return {
        path: path.read_bytes()
        for pattern in ("**/*.arrow", "**/version.json")
        for path in store.data_dir.glob(pattern)
    }


def test_the_refusal_has_the_command_that_moves_everybody_and_the_way_back_restores_all(
    run, change, store, old, new
):
    person, key = People(store).add("sam")
    stores = [store, People(store).store(person)]
    used = [use(each, old) for each in stores]
    lessons, stored = [each.lessons.all() for each in stores], files(store)

    with pytest.raises(OtherModel) as refusal:
        store.bind_model(new)
    done = run(*shlex.split(str(refusal.value).splitlines()[1])[1:], "--json").json()
    assert done == {"model": new, "previous": old, "lessons": 4}
    store.bind_model(new)
    assert People(store).by_key(key) == person
    for each, (_, (first, second)) in zip(stores, used, strict=True):
        assert (each.versions.current(), each.versions.previous()) == (BASE, None)
        assert each.lessons.untrained() == each.lessons.notes(BASE) == each.lessons.in_force()
        assert (each.examples.get(b"key"), each.versions.can_serve(second)) == (None, False)
        with pytest.raises(UserError, match="is a version of"):
            each.versions.promote(second)
        assert (each.turns.ready(8), each.turns.counts().excluded) == ([], {"other_model": 1})
        newer = publish_lessons(each, *each.lessons.in_force())
        assert (each.versions.full_name("v1"), each.versions.full_name("v3")) == (first, newer)
        each.versions.prune(0)
    plan = make_plan(load_config([f"model.name={new}"]), Scan(store), 0)
    assert (plan.turn_ids, plan.left_out) == ([], {"other_model": 1})
    assert stored.items() <= files(store).items()

    assert f"{used[0][1][1]} serves again" in change(old).out
    for each, (turn, versions), before in zip(stores, used, lessons, strict=True):
        assert [each.versions.previous(), each.versions.current()] == versions
        assert each.lessons.all() == before
        assert [judged.turn for judged in each.turns.ready(8)] == [turn]


def test_what_is_taken_back_under_one_model_stays_so_under_the_other(change, store, old, new):
    turn = add_judged(store, make_turn(model=old))
    said, taught = store.lessons.add(Draft("Be brief."), turn.turn_id), store.lessons.add(Draft("Shout."))
    store.lessons.record_findings(taught.id, Findings("it took", request="A private request"))
    version = publish_lessons(store, said, taught)
    change(new)
    publish_lessons(store, taught)
    store.versions.rollback()
    assert forgetting.forget(store, session_id=turn.session_id).versions == [version]
    assert b"private request" not in store.ledger.path.read_bytes()
    warned = change(old).out
    assert "2 dropped lessons" in warned and "since forgotten" in warned
    assert [each.state for each in store.lessons.all()] == [LessonState.SUGGESTED]
    assert store.lessons.stale_in(store.versions.current()) == {said.id, taught.id}


def test_a_change_that_was_interrupted_is_refused_until_it_is_run_again(change, store, old, new, monkeypatch):
    sam = People(store).store(People(store).add("sam")[0])
    use(store, old)
    _, versions = use(sam, old)
    with monkeypatch.context() as patch:
        real = Models.change
        patch.setattr(Models, "change", lambda self, name: (real(self, name), 1 / 0))
        with pytest.raises(ZeroDivisionError):
            store.change_model(new)
    for name in (old, new):
        with pytest.raises(OtherModel):
            store.check_model(name)
    assert change(old).code == 0
    store.check_model(old)
    assert sam.versions.current() == versions[-1]


def test_somebody_elses_turns_alone_keep_the_store_to_its_model(store, old):
    add_judged(People(store).store(People(store).add("sam")[0]))
    with pytest.raises(OtherModel):
        store.bind_model("another")


@pytest.mark.parametrize("chatted_with", ["old", "new", "neither"])
def test_a_lost_ledger_is_rebuilt_for_the_latest_model(run, change, store, old, new, chatted_with):
    if chatted_with == "old":
        add_judged(store, make_turn(model=old, created_at=1))
    versions = [publish_lessons(store)]
    os.utime(store.versions.folder(versions[0]), (2, 2))
    change(new)
    if chatted_with == "new":
        add_judged(store, make_turn(model=new, created_at=3))
    newer = publish_lessons(store)
    store.ledger.close()
    for path in store.data_dir.glob("ledger.sqlite*"):
        path.unlink()
    assert run("recover", f"data_dir={store.data_dir}").code == 0
    store = Store(store.data_dir)
    assert (store.models.current(), store.models.earlier()) == (new, [old])
    found = {version.name: version.other_model for version in store.versions.all()}
    assert found == dict.fromkeys(versions, old) | {newer: None}


def test_nothing_changes_on_a_guess_a_slip_or_beside_a_loop(run, change, store, old, new, tmp_path):
    use(store, old)
    assert "Name the model" in run("change-model", f"data_dir={store.data_dir}").err
    assert "no config.json" in change(tmp_path).err
    with store.processes.hold("supervisor"):
        assert "is running" in change(new).err
    assert "already" in change(old).out
    assert (store.models.current(), store.models.earlier()) == (old, [])


@pytest.mark.parametrize("answer", ["", "y"])
def test_on_a_terminal_up_asks(store, old, new, answer):
    use(store, old)
    settings = [f"data_dir={store.data_dir}", f"model.name={new}"]
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    with socket.create_server(("127.0.0.1", 0)) as taken:  # which ends the start at its first check
        command = [*COMMAND, "up", *settings, f"gateway.port={taken.getsockname()[1]}"]
        subprocess.run(command, stdin=theirs, stdout=theirs, stderr=theirs, check=False)
    shown = os.read(ours, 2**16).decode()
    os.close(ours)
    os.close(theirs)
    assert f"Move 2 lessons to {new}" in shown
    assert ("is in use" if answer else "openclaw-rl change-model") in shown
    assert store.models.current() == (new if answer else old)
