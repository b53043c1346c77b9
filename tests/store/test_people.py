import shutil
import threading
import traceback
from pathlib import Path

import psutil
import pytest

from openclaw.errors import UserError
from openclaw.observe.status import status
from openclaw.records import Draft
from openclaw.store import STORE_ERRORS, Store, activity, connections, recovery
from openclaw.store import people as people_module
from openclaw.store.activity import Activity
from openclaw.store.people import OWNER, People, TooManyUsers, UnknownPerson, store_of_run
from openclaw.store.rota import Rota
from openclaw.store.shard_format import read_shard
from openclaw.store.upkeep import Upkeep
from tests.support.turns import add_judged, make_turn


@pytest.fixture
def people(store):
    return People(store)


@pytest.fixture
def elsewhere(store):
    """The same people, as another process sees them."""
    return People(Store(store.data_dir))


def chat(store, **fields):
    store.sessions.next_index("s")
    add_judged(store, make_turn(session_id="s", **fields))


def files_holding(folder, words):
    return [path for path in folder.rglob("*") if path.is_file() and words.encode() in path.read_bytes()]


def digests(turn):
    return [turn.turn_id.encode()]


def test_a_key_finds_its_person_until_it_is_replaced_and_is_never_stored(people, elsewhere):
    assert not elsewhere.several() and elsewhere.all() == [OWNER]
    person, key = people.add("alice")
    assert elsewhere.several() and elsewhere.by_key(key) == person
    assert [elsewhere.by_key(each) for each in ("", key[:-1], "\ud800")] == [None] * 3
    new = people.replace_key("ALICE")
    assert (elsewhere.by_key(key), elsewhere.by_key(new)) == (None, person)
    assert not files_holding(people.owner.data_dir, new)


def test_people_share_the_machine_and_nothing_else(people, store):
    alice = people.store(people.add("alice")[0])
    store.bind_model("m")
    chat(alice)
    alice.lessons.add(Draft("Be brief."))
    alice.versions.set_paused(True)
    assert (store.turns.counts().captured, store.lessons.all(), store.versions.is_paused()) == (0, [], False)
    (shard,) = alice.shards.folder.glob("*/*.arrow")
    assert read_shard(shard)[0].turn.profile == "alice"
    with store.processes.hold("trainer"):
        assert alice.processes.is_held("trainer") and alice.health.note("model") == "m"
    with pytest.raises(UserError, match="holds turns or versions of m"):
        store.check_model("another")
    with pytest.raises(UserError, match="--person"):
        Store(alice.data_dir)


@pytest.mark.parametrize(
    "name", ["", "..", "a/b", "../a", "-a", "a b", "a\n", "a\u202e", "a=b", "\ud800", "x" * 41, "\u0301a"]
)
def test_a_bad_name_is_refused(people, name):
    with pytest.raises(UserError, match="cannot be a name"):
        people.add(name)
    with pytest.raises(UnknownPerson):
        people.store(name)


def test_names_that_differ_in_case_or_encoding_are_one(people):
    person, _ = people.add("Jos\u00e9")
    for name in ("JOSE\u0301", "Default", "\uff44efault"):
        with pytest.raises(UserError, match="already"):
            people.add(name)
    assert people.get("jose\u0301") == person


def test_a_front_end_speaks_only_for_its_own_users(people, monkeypatch):
    monkeypatch.setattr(people_module, "MOST_USERS", 3)
    (alice, _), (one, _), (two, _) = people.add("alice"), people.add("one", True), people.add("two", True)
    users = [people.spoken_for(one, name) for name in ("alice", "Alice", "default")]
    assert len({*users, people.spoken_for(two, "alice"), alice, OWNER}) == 6
    assert people.spoken_for(one, "alice") == people.get("ONE/alice") == users[0]
    with pytest.raises(TooManyUsers):
        people.spoken_for(one, "another")
    for speaker, user_id in [(alice, "x"), (users[0], "x"), (two, " "), (two, "a\n"), (two, "x" * 201)]:
        with pytest.raises(UserError):
            people.spoken_for(speaker, user_id)
    with pytest.raises(UserError, match="has changed"):
        people.remove(one, expect=[one, *users[:2]])
    assert people.remove("one") == [one, *users]
    with pytest.raises(UnknownPerson):
        people.spoken_for(one, "alice")
    assert [each.name for each in people.all()] == ["default", "alice", "two", "two/alice"]


def test_removal_leaves_nothing_even_beside_a_step_and_a_namesake_starts_afresh(people, elsewhere, store):
    person, key = people.add("zebediah")
    old = elsewhere.store("zebediah")
    chat(old)
    old.lessons.add(Draft("Mention quokkas."))
    (store.data_dir / "logs" / "trainer.log").write_text("zebediah: quokkas")
    with pytest.raises(STORE_ERRORS), old.versions.write("v1-a", "base") as draft:
        people.remove("zebediah")
        draft.mkdir(parents=True, exist_ok=True)
    with pytest.raises(STORE_ERRORS):
        chat(old)
    assert old.is_removed() and elsewhere.by_key(key) is None and not elsewhere.several()
    assert [path.stat().st_size for path in people.folder.rglob("*")] == [0]
    assert not files_holding(store.data_dir, "zebediah") + files_holding(store.data_dir, "quokkas")

    people.add("zebediah")
    assert elsewhere.store("zebediah").turns.counts().captured == 0
    with pytest.raises(UnknownPerson):
        elsewhere.store(person)


@pytest.mark.parametrize("step", ["sync", "empty_logs"])
def test_upkeep_completes_an_interrupted_removal(people, store, monkeypatch, step):
    person, key = people.add("alice")
    people.store(person).lessons.add(Draft("Mention quokkas."))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(people_module, step, lambda _: 1 / 0)
        people.remove(person)
    assert people.by_key(key) is None
    assert Upkeep(store, None).step() and not people.finish_removals()
    assert not files_holding(store.data_dir, "quokkas")


def test_retention_erases_a_persons_old_turns(people):
    alice = people.store(people.add("alice")[0])
    chat(alice, created_at=1e9)
    assert Upkeep(alice, 30).step() and alice.turns.counts().captured == 0


def lose_ledger(store):
    store.ledger.close()
    for path in store.data_dir.glob("ledger.sqlite*"):
        path.unlink()


def test_people_outlive_the_owners_ledger_and_their_keys_do_not(people, store):
    (alice, key), (web, _), _ = people.add("alice"), people.add("web", True), people.add("gone")
    user = people.spoken_for(web, "7")
    people.remove("gone")
    chat(people.store(alice))
    lose_ledger(store)
    assert people.several()
    with pytest.raises(UserError, match="recover"):
        Store(store.data_dir)
    assert sorted(recovery.recover(store.data_dir, digests).people) == ["alice", "web", "web/7"]
    after = People(Store(store.data_dir))
    assert after.by_key(key) is None and after.by_key(after.replace_key("alice")) == alice
    assert after.spoken_for(web, "7") == user and after.store("alice").turns.counts().ready == 1


def test_an_older_ledger_neither_loses_a_person_nor_brings_one_back(people, store, tmp_path):
    first, _ = people.add("alice")
    store.ledger.execute("VACUUM INTO ?", str(tmp_path / "copy"))
    people.remove(first)
    second, _ = people.add("alice")
    lose_ledger(store)
    shutil.copy(tmp_path / "copy", store.ledger.path)
    restored = People(Store(store.data_dir))
    with pytest.raises(UnknownPerson):
        restored.store("alice")
    assert recovery.recover(store.data_dir, digests).people == ["alice"]
    assert restored.all() == [OWNER, second]


def test_an_older_ledger_brings_back_no_key(people, store, tmp_path):
    (alice, replaced), (web, removed), (bob, kept) = (people.add(name) for name in ("alice", "web", "bob"))
    store.ledger.execute("VACUUM INTO ?", str(tmp_path / "copy"))
    people.replace_key("alice")
    people.remove(web)
    lose_ledger(store)
    shutil.copy(tmp_path / "copy", store.ledger.path)
    restored = People(Store(store.data_dir))
    assert [restored.by_key(key) for key in (replaced, removed, kept)] == [None, None, bob]
    assert not restored.has_key(alice) and restored.by_key(restored.replace_key("alice")) == alice


def test_what_a_stage_logs_of_a_person_does_not_name_them(people, store, caplog):
    person, _ = people.add("alice")
    with Rota(people).resting_on_failure(people.store(person), 0):
        raise OSError("The disk fails.")
    assert person.id in caplog.text
    people.remove(person)
    for late in (lambda: people.store(person), lambda: store_of_run(store.data_dir, "alice")):
        with pytest.raises(UserError, match="removed") as error:
            late()
        assert "alice" not in caplog.text + "".join(traceback.format_exception(error.value, limit=0))


def test_between_scans_only_a_store_that_asked_for_it_is_due(people, monkeypatch):
    monkeypatch.setattr(activity, "LINGER_S", 0)
    a, b = (people.store(people.add(name)[0]) for name in "ab")
    watch = Activity(people)
    assert watch.due()[1:] == [a, b]
    watch._scan()
    watch._scan_at = float("inf")
    assert not watch._soon
    watch.again(b)
    assert (watch.due()[1:], watch.due()[1:]) == ([b], [])


def test_only_stores_that_changed_or_asked_for_it_are_due(people, elsewhere, store, monkeypatch):
    monkeypatch.setattr(activity, "LINGER_S", 0)
    monkeypatch.setattr(activity, "_SCAN_SHARE", float("inf"))
    watch = Activity(elsewhere)

    def due():
        return [each.person for each in watch.due()][1:]

    for name in ("a", "b"):
        people.add(name)
    assert (due(), due()) == (["a", "b"], [])
    status(elsewhere.store("a"))
    chat(people.store("b"))
    assert (due(), due()) == (["b"], [])
    watch.again(elsewhere.store("a"))
    assert (due(), due()) == (["a"], [])
    shutil.rmtree(people.store("a").data_dir)
    assert due() == [] and activity.UNUSABLE_ALERT in store.health.alerts()
    people.remove("a")
    assert due() == [] and not store.health.alerts()


def test_open_files_are_bounded_and_a_connection_in_use_is_never_closed(people, monkeypatch):
    monkeypatch.setattr(connections, "RECENT", connections.RecentLeases())
    monkeypatch.setattr("openclaw.store.ledger.RECENT", connections.RECENT)
    monkeypatch.setattr(connections, "most_open", lambda: 2)
    first, *others = (people.store(people.add(f"p{n}")[0]) for n in range(7))

    def read_others():
        for each in others:
            each.lessons.all()

    with first.ledger.transaction():
        first.health.count("drop", "x")
        read_others()
        first.health.count("drop", "y")
    rows = first.ledger.execute("SELECT name FROM counts WHERE kind = 'drop'")
    thread = threading.Thread(target=read_others)
    thread.start()
    thread.join()
    assert [name for (name,) in rows] == ["x", "y"]
    opened = [Path(each.path) for each in psutil.Process().open_files()]
    assert sum(path.name == "ledger.sqlite" and people.folder in path.parents for path in opened) == 3


def test_a_persons_status_has_none_of_the_owners_words(people, store):
    alice = people.store(people.add("alice")[0])
    for name in ("engine-2", "evaluation", "trainer_rejections"):
        store.health.alert(name, "v7 of somebody")
    alice.health.alert("evaluation", "`openclaw-rl rollback` goes back.")
    alerts = status(alice)["alerts"]
    assert alerts.keys() == {"engine", "evaluation"} and "somebody" not in str(alerts)
    assert alerts["evaluation"] == "`openclaw-rl rollback --person alice` goes back."
