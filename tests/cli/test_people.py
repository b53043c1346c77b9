import pytest
from typer.main import get_command

import openclaw
from openclaw.cli import app, checks
from openclaw.config import load_config
from openclaw.config.loading import person_setting, read_config
from openclaw.errors import UserError
from openclaw.records import Draft
from openclaw.runtime.environment import hide
from openclaw.store.locks import Address
from openclaw.store.people import People
from tests.support.models import tiny_model
from tests.support.turns import add_judged, make_turn, publish_lessons

KEY = "gateway.api_key=owner-key"


@pytest.fixture
def where(store, monkeypatch):
    monkeypatch.delenv("OPENCLAW_RL_API_KEY", raising=False)
    return f"data_dir={store.data_dir}"


@pytest.fixture
def alice(store):
    """She and the owner each have a session `s`."""
    people = People(store)
    alice = people.store(people.add("alice")[0])
    for each in (store, alice):
        each.sessions.next_index("s")
        add_judged(each, make_turn(session_id="s", request=f"I am {each.person}"))
    return alice


def test_nobody_is_added_until_the_owner_has_a_key(run, store, where):
    assert "OPENCLAW_RL_API_KEY" in run("people", "add", "alice", where).err
    with store.processes.announce("gateway", Address("http://127.0.0.1:1")):
        assert "restart" in run("people", "add", "alice", where, KEY).err
    assert "Name the person" in run("people", "add", where, KEY).err
    assert "Name the person" in run("people", "add", "mine.yaml", where, KEY).err
    assert not People(store).several()

    added = run("people", "add", "alice", where, KEY, "--json").json()
    assert People(store).by_key(added["key"]).name == added["name"] == "alice"
    replaced = run("people", "key", "alice", where, "--json").json()
    assert People(store).by_key(replaced["key"]) and not People(store).by_key(added["key"])
    assert [each["name"] for each in run("people", where, "--json").json()["people"]] == ["default", "alice"]


def test_remove_shows_what_will_go_and_needs_a_yes(run, store, where, alice):
    people = People(store)
    people.spoken_for(people.add("web", True)[0], "a=[b]")
    assert "web/a=[b]" in run("people", where).out
    refused = run("people", "remove", "alice", where)
    assert refused.code == 1 and "alice: 1 turn, 0 lessons" in refused.out and not alice.is_removed()
    assert "cannot be removed" in run("people", "remove", "default", where, "--yes").err
    removed = run("people", "remove", "web", where, "--yes", "--json")
    assert "the 1 user that it speaks for" in removed.err and removed.json()["removed"] == [
        "web",
        "web/a=[b]",
    ]
    assert run("people", "remove", "alice", where, "-y").code == 0
    assert alice.is_removed() and store.turns.counts().captured == 1


def test_commands_act_on_the_person_named(run, store, where, alice):
    as_alice = where, "--person", "alice"
    lesson = alice.lessons.add(Draft("Be brief."))
    assert "Be brief." in run("export", "lessons", *as_alice).out
    assert run("lessons", "drop", lesson.id, where).code == 1
    assert "lessons --person alice`" in run("lessons", "drop", "none", *as_alice).err
    assert "I am alice" in run("sessions", "--session", "s", *as_alice).out
    assert "I am alice" in str(openclaw.get_summary("s", store.data_dir, person="alice"))
    run("pause", *as_alice)
    assert "resume --person alice" in run("status", *as_alice).out and not store.versions.is_paused()
    assert "no person 'bob'" in run("forget", "--session", "s", where, "--person", "bob").err
    assert "no person ''" in run("forget", "--session", "s", where, "--person", "").err
    run("forget", "--session", "s", *as_alice)
    assert (alice.turns.counts().captured, store.turns.counts().captured) == (0, 1)


def test_a_rebuild_replays_the_same_person_and_prefect_is_not_told_the_name(run, where, alice, monkeypatch):
    flows = []

    def finite_flow(flow, arguments, config, show):
        flows.append((config.replay.person, "alice" in str(hide(arguments)[0])))
        return {"version": "v1-a"}

    monkeypatch.setattr("openclaw.cli.launch.finite_flow", finite_flow)
    alice.lessons.add(Draft("Be brief."))
    rebuilt = run("forget", "--session", "s", "--rebuild", where, "--person", "alice")
    assert f"promote v1-a {where} --person alice" in rebuilt.out
    run("replay", where, "--person", "alice", "--json")
    assert "no person 'bob'" in run("replay", where, "--person", "bob").err
    assert flows == [("alice", False)] * 2


@pytest.mark.parametrize(
    "command",
    [
        "forget --session s --rebuild replay.person=alice",
        "rollback eval.person=alice",
        "pause replay.person=alice",
        "teach Rhyme. replay.person=alice",
        "connect replay.person=alice",
        "export model out eval.person=alice",
        "replay eval.person=alice",
        "eval replay.person=alice",
    ],
)
def test_no_command_acts_for_the_owner_while_a_setting_names_another(run, store, where, alice, command):
    refused = run(*command.split(), where)
    assert refused.code == 1 and "Add --person alice, or --person default" in refused.err
    assert store.turns.counts().captured == 1 and not store.lessons.all() and not store.versions.is_paused()


def test_a_suggested_command_is_for_the_same_person(run, store, where, alice, tmp_path, monkeypatch):
    def finite_flow(*_):
        raise UserError("`openclaw-rl lessons` lists them, and `openclaw-rl export lessons` writes them.")

    monkeypatch.setattr("openclaw.cli.launch.finite_flow", finite_flow)
    (tmp_path / "hers.yaml").write_text("replay: {person: alice}")
    assert run("replay", "hers.yaml", where).err.count("lessons --person alice`") == 2
    owners = run("forget", "--session", "s", "--rebuild", "hers.yaml", where, "--person", "default")
    assert f"promote base hers.yaml {where} --person default" in owners.out
    assert "drop ID --person alice`" in run("lessons", "drop", where, "--person", "alice").err
    assert "resume --person alice`" in run("pause", where, "--person", "alice").out


@pytest.mark.parametrize(
    "name", ["null", "007", "web/${replay.start}", "web/a\\${b", "web/\"'#: é", "web/$HOME"]
)
def test_a_name_reaches_a_flow_as_it_is(name):
    assert read_config(person_setting("replay", name)).replay.person == name


def test_connect_never_points_a_person_at_anothers_key(run, store, where, alice):
    settings = where, KEY, f"model.name={tiny_model()}"
    shown = run("connect", *settings, "--person", "alice").out
    assert "Set OPENCLAW_RL_PERSON_KEY to the key of alice" in shown and "OPENCLAW_RL_API_KEY" not in shown
    people = People(store)
    people.spoken_for(people.add("web", True)[0], "7")
    assert "give --person web." in run("connect", *settings, "--person", "web/7").err


def test_one_persons_version_is_not_promoted_for_another(run, store, where, alice):
    for own, other in ((alice, store), (store, alice)):
        folder = own.versions.folder(publish_lessons(own))
        refused = run("promote", folder, where, "--person", other.person)
        assert "is not a version of" in refused.err and other.versions.get(folder.name) is None


def test_every_command_takes_a_person_unless_it_is_about_the_machine():
    commands = get_command(app).commands
    commands |= {f"export {name}": each for name, each in commands.pop("export").commands.items()}
    without = {name for name, each in commands.items() if "person" not in (p.name for p in each.params)}
    assert without <= {
        "demo",
        "up",
        "capture",
        "deploy",
        "stop",
        "doctor",
        "judge",
        "people",
        "change-model",
        "install-vllm",
    }


def test_doctor_names_a_persons_lost_ledger_and_recover_rebuilds_it(run, store, where, alice):
    def findings(*settings):
        return [(each.level, each.message[:20]) for each in checks.people(load_config([where, *settings]))]

    assert findings() == [("fail", "With several people ")]
    alice.ledger.close()
    alice.ledger.path.unlink()
    assert findings(KEY)[0][1].startswith("alice: ")
    found = run("recover", where, "--json").json()
    assert not found["rebuilt"] and found["others"]["alice"]["turns"] == 1
    assert findings(KEY)[0][0] == "ok"
    assert "Recovered 0 turns" in run("recover", where, "--person", "alice").out
