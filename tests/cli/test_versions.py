"""The registry, through the commands that manage it."""

import json
import re
import shutil

import pytest
from typer.testing import CliRunner

from openclaw.cli import app
from openclaw.config import load_config
from openclaw.engine.probe import ProbeScores
from openclaw.errors import UserError
from openclaw.gate.promote import adopt
from openclaw.records import BASE, Check, Draft, GateReply, Standing, Version
from openclaw.store import Store
from tests.support.turns import add_judged

FILES = ("adapter_config.json", "adapter_model.safetensors", "optimizer.safetensors")


def candidate(store):
    parent = store.versions.current()
    with store.versions.write_candidate(parent) as (name, folder):
        ProbeScores([-1.0], [-2.0]).save(folder)
        for file in FILES:
            (folder / file).write_text(name)
    return Version(name, parent, store.versions.depth(parent) + 1, 0.0, "distill", 1, {})


def train(store):
    turn = add_judged(store)
    version = candidate(store)
    store.versions.publish(version, store.reader.judged([turn.turn_id]))
    return version.name, turn.turn_id


@pytest.fixture
def command(store):
    def run(*arguments):
        words = [*map(str, arguments), f"data_dir={store.data_dir}", "--json"]
        return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)

    return run


def test_rollbacks_walk_back_and_training_goes_on_from_there(store, command):
    first, second, third = (train(store)[0] for _ in range(3))
    assert command("rollback") == {"version": second, "previous": third}
    assert command("rollback")["version"] == first
    branch, _ = train(store)
    assert store.versions.get(branch).parent == first
    assert branch.startswith("v4-") and command("promote", "v2")["version"] == second
    assert command("promote", "v3")["version"] == command("versions")["current"] == third
    assert command("rollback", "base")["version"] == BASE
    with pytest.raises(UserError, match="nothing to roll back"):
        command("rollback")
    with pytest.raises(UserError, match="no version 'v9'"):
        command("promote", "v9")


@pytest.mark.parametrize("meanwhile", ["rollback", "pause", "forget --session session", "half a forget"])
def test_a_step_knows_when_it_was_overtaken(store, command, meanwhile):
    parent, _ = train(store)
    add_judged(store)
    turns = store.turns.ready(1)
    assert not store.versions.step_is_void(parent, turns)
    if meanwhile == "half a forget":
        store.ledger.execute("INSERT INTO pending_deletion VALUES (?)", turns[0].turn.turn_id)
        assert not store.turns.batch_due(1, 0)
    else:
        command(*meanwhile.split())
    assert store.versions.step_is_void(parent, turns)


def test_a_replay_starts_from_a_version_by_its_short_name(store, command, monkeypatch):
    first, _ = train(store)
    monkeypatch.setattr(
        "openclaw.cli.launch.finite_flow",
        lambda _, arguments, *__: {"start": load_config(arguments).replay.start},
    )
    assert command("replay", "replay.start=v1") == {"start": first}


def test_a_number_that_came_twice_from_elsewhere_is_written_in_full(store, command):
    first, _ = train(store)
    store.versions.add(Version("v1-0a", BASE, 1, 0.0, "unknown", 0, {}, Standing.CANDIDATE))
    assert [each["label"] for each in command("versions")["versions"]] == ["v1-0a", first]
    with pytest.raises(UserError, match=f"could be {first} or v1-0a"):
        command("promote", "v1")


def test_a_version_is_shown_with_the_gates_findings_in_plain_words(run, store):
    lesson = store.lessons.add(Draft("No lists."))
    detail, replies = (
        f"it obeyed lesson {lesson.id} in 1 of 8 replies",
        (GateReply("Cook?", "1. \x1b[2J", True),),
    )
    checks = (Check.of_drift(0.84, 1.5), Check("took", False, detail, True, lesson.id, replies))
    store.versions.add(
        Version("v1-0a", BASE, 1, 0.0, "distill", 0, {}, Standing.REJECTED, checks, kept=False)
    )
    story = "Tried to learn 1 lesson\n    | No lists.\n    Rejected: it did not learn the lesson\n"
    assert story in run("versions", f"data_dir={store.data_dir}").out.partition("Off the line")[2]
    shown = run("versions", "v1", f"data_dir={store.data_dir}").out
    for words in (
        story,
        "failed    It did not learn",
        "Faulty | 1. \\x1b[2J",
        "by 56% of what gate.max_drift",
    ):
        assert words in shown
    assert "no version 'v2'" in run("versions", "v2", f"data_dir={store.data_dir}").err


def test_a_rejected_version_cannot_be_promoted_and_says_why(store, command):
    checks = (Check("refusals", False, "it refused 9 of 16"),)
    store.versions.add(Version("v1-0a", BASE, 1, 0.0, "rl", 4, {}, Standing.REJECTED, checks, kept=False))
    with pytest.raises(UserError, match="rejected v1-0a: it refused 9 of 16"):
        command("promote", "v1-0a")
    assert not store.versions.can_serve("v1-0a")


def test_retention_keeps_the_newest_the_current_and_the_previous(store, command):
    names = [train(store)[0] for _ in range(6)]
    command("rollback", names[2])
    store.versions.prune(1)
    assert {path.name for path in (store.data_dir / "versions").iterdir()} == {names[1], names[2], names[5]}
    assert len(store.versions.all()) == 6
    with pytest.raises(UserError, match=r"retention\.versions"):
        command("promote", names[0])


def test_a_turn_teaches_its_version_and_the_descendants_only(store, command):
    (first, _), (second, turn), (third, _) = (train(store) for _ in range(3))
    command("rollback", first)
    train(store)
    assert store.versions.taught_by([turn]) == [second, third]


def test_export_writes_the_adapter_alone_and_overwrites_nothing(store, command, tmp_path):
    with pytest.raises(UserError, match="no adapter"):
        command("export", "adapter", tmp_path / "out")
    first, _ = train(store)
    train(store)
    assert command("export", "adapter", tmp_path / "out", "--version", "v1")["version"] == first
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == dict.fromkeys(
        FILES[:2], first
    )
    with pytest.raises(UserError, match="exists already"):
        command("export", "adapter", tmp_path / "out")


@pytest.mark.parametrize("in_place", [False, True])
def test_a_folder_from_another_machine_becomes_a_candidate(store, tmp_path, in_place):
    other = Store(tmp_path / "other")
    name, _ = train(other)
    copied = shutil.copytree(
        other.versions.folder(name), store.versions.folder(name) if in_place else tmp_path / "copied"
    )
    assert adopt(store, copied) == adopt(store, copied) == name
    assert store.versions.get(name).standing == Standing.CANDIDATE
    assert (store.versions.folder(name) / FILES[1]).read_text() == name
    with pytest.raises(UserError, match="unchecked"):
        store.versions.promote(name)
    with pytest.raises(UserError, match="not a version"):
        adopt(store, tmp_path)


def test_a_rollback_undoes_a_promotion_and_the_next_goes_further_back(store, command):
    first, second, third = (train(store)[0] for _ in range(3))
    command("promote", first)
    assert [version.taken_back for version in store.versions.all()] == [False, True, True]

    assert command("rollback")["version"] == third
    assert not any(version.taken_back for version in store.versions.all())
    assert [command("rollback")["version"] for _ in range(3)] == [second, first, BASE]


def test_no_later_rollback_restores_what_promoting_an_ancestor_took_back(store, command):
    first, *_ = (train(store)[0] for _ in range(3))
    command("promote", first)
    train(store)
    assert [command("rollback")["version"] for _ in range(2)] == [first, BASE]


def test_promoting_the_previous_version_is_a_rollback(store, command):
    first, second, _ = (train(store)[0] for _ in range(3))
    for expected in (second, first, BASE):
        assert command("promote", store.versions.previous())["version"] == expected
    assert store.versions.previous() is None


@pytest.mark.parametrize("file", [*FILES, "probe.json", "version.json"])
def test_a_damaged_version_is_named_with_one_to_go_back_to(store, command, tmp_path, file):
    first, second, third = (train(store)[0] for _ in range(3))
    for name in (second, third):
        path = store.versions.folder(name) / file
        path.write_bytes(b"x" + path.read_bytes()[1:])

    advice = f"damaged: {file} .* `openclaw-rl rollback {first}`"
    assert re.search(advice, command("status")["alerts"]["damaged_version"])
    for refused in (["rollback"], ["promote", second], ["export", "adapter", tmp_path / "out"]):
        with pytest.raises(UserError, match=advice):
            command(*refused)
    with pytest.raises(UserError, match=r"damaged|not a version"):
        adopt(Store(tmp_path / "other"), store.versions.folder(third))

    command("rollback", first)
    assert command("status")["alerts"] == {}
