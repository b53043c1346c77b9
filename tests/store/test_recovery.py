"""A lost ledger is never taken for a new one, and what is recovered waits for the person."""

import shutil

import pytest

from openclaw.errors import UserError
from openclaw.gateway.linking import place
from openclaw.gateway.transcript import conversation_digests, read_transcript
from openclaw.records import BASE, Exclusion, Standing
from openclaw.store import Store, recovery
from openclaw.store.forgetting import forget, preview
from openclaw.store.scan import Scan
from openclaw.text.client_rules import ClientRules
from tests.gateway.harness import history
from tests.support.traces import traces
from tests.support.turns import add_judged, make_turn

LOSSES = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"\xff" * 100 + path.read_bytes()[100:]),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:9000]),
}


def recover(data_dir):
    return recovery.recover(data_dir, lambda turn: conversation_digests(turn, ClientRules.load()))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_ledger_stops_the_start_and_what_is_recovered_does_not_act(released, loss):
    data_dir, ids = released
    LOSSES[loss](Store.ledger_path(data_dir))
    for _ in range(2):
        with pytest.raises(UserError, match="openclaw-rl recover"):
            Store(data_dir)

    found = recover(data_dir)

    store = Store(data_dir)
    assert found.turns == store.turns.counts().captured == Scan(store).copies
    assert store.turns.counts().excluded.keys() == {"recovered", "unjudged"}
    assert (store.versions.current(), store.turns.ready(9)) == (BASE, [])
    assert [version.standing for version in store.versions.all()] == [Standing.CANDIDATE] * 6
    assert Scan(store).load([ids["bad"]]) == {ids["bad"]: Exclusion.WITHDRAWN}
    assert Scan(store, withdrawn=True).load([ids["bad"]])[ids["bad"]].verdict.hints == ("Fix bad.",)

    late = read_transcript(history("About expired.", "On expired.", "Late."), ClientRules.load()).held
    assert place(store.sessions.replies, None, late).parent_id == ids["expired"]
    assert ids["version worst"] in forget(store, session_id="branch").versions
    assert traces(data_dir, "About branch.") == []


def test_a_recovery_names_what_it_cannot_read_and_one_that_is_interrupted_can_be_run_again(
    released, monkeypatch
):
    data_dir, ids = released
    Store.ledger_path(data_dir).unlink()
    shard, version = max(data_dir.glob("shards/*/*.arrow")), data_dir / "versions" / ids["version bad"]
    shard.write_bytes(shard.read_bytes()[:-9])
    (version / "optimizer.safetensors").unlink()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(recovery, "_recover_versions", lambda *_: 1 / 0)
        recover(data_dir)
    assert Store.has_lost_ledger(data_dir)

    assert recover(data_dir).unreadable.keys() == {str(shard), str(version)}
    assert shard.exists() and version.exists()


def test_shards_that_were_copied_into_a_new_folder_are_no_lost_ledger(store, tmp_path):
    add_judged(store)
    shutil.copytree(store.shards.folder, tmp_path / "new" / "shards")
    assert Scan(Store(tmp_path / "new")).copies == 1


def test_a_damaged_shard_that_is_put_back_from_a_backup_is_taken_back(store):
    turn = add_judged(store)
    (shard,) = store.shards.folder.glob("*/*.arrow")
    backup = shard.read_bytes()
    shard.write_bytes(backup[:-1])
    assert recover(store.data_dir).unreadable.keys() == {str(shard.with_suffix(".corrupt"))}

    shard.write_bytes(backup)
    assert recover(store.data_dir) == recovery.Recovered(rebuilt=False, turns=1)
    assert ([judged.turn for judged in store.turns.ready(9)], store.health.alerts()) == ([turn], {})
    assert Scan(store).copies == 1


def test_a_shard_that_is_put_back_does_not_bring_back_a_forgotten_chat(store):
    add_judged(store, make_turn(session_id="private", raw_reply="My diagnosis."), seal=False)
    kept = add_judged(store)
    (shard,) = store.shards.folder.glob("*/*.arrow")
    backup = shard.read_bytes()
    shard.write_bytes(backup[:-1])
    assert preview(store, session_id="private").damaged_files  # the other chat's turn would go with it
    forget(store, session_id="private")

    shard.write_bytes(backup)
    assert Scan(store).turns().collect()["turn_id"].to_list() == [kept.turn_id]
    recover(store.data_dir)
    assert ([judged.turn for judged in store.turns.ready(9)], traces(store.data_dir, "diagnosis")) == (
        [kept],
        [],
    )


def test_what_is_newer_than_a_ledger_from_a_backup_is_recovered_and_waits(tmp_path):
    store = Store(tmp_path / "data")
    rated = add_judged(store)
    store.ledger.execute("VACUUM INTO ?", str(tmp_path / "backup"))
    store.feedback.give(rated.turn_id, score=1)
    store.feedback.give(rated.turn_id, text="In metric.")
    add_judged(store)
    with store.versions.write("v1-0a", BASE):
        pass
    store.ledger.close()
    (tmp_path / "backup").replace(store.ledger.path)

    found = recover(store.data_dir)

    store = Store(store.data_dir)
    assert (found.turns, found.versions, store.turns.counts().excluded) == (2, ["v1-0a"], {"recovered": 2})
    assert store.feedback.give(rated.turn_id, score=-1).hints == ("In metric.",)


@pytest.mark.parametrize("with_its_shard", [False, True])
def test_a_backup_that_is_copied_over_the_store_loses_no_later_correction(tmp_path, with_its_shard):
    store = Store(tmp_path / "data")
    turn = add_judged(store)
    store.ledger.execute("VACUUM INTO ?", str(tmp_path / "backup"))
    old = {path: path.read_bytes() for path in store.shards.folder.glob("*/*.arrow") if with_its_shard}
    store.feedback.give(turn.turn_id, score=-1, text="No lists.")
    store.shards.seal()
    store.ledger.close()
    (tmp_path / "backup").replace(store.ledger.path)
    for path, content in old.items():
        path.write_bytes(content)

    assert recover(store.data_dir) == recovery.Recovered(rebuilt=False, turns=1)

    store = Store(store.data_dir)
    scan = Scan(store, withdrawn=True)
    assert scan.load([turn.turn_id])[turn.turn_id].verdict.hints == ("No lists.",)
    assert (scan.copies, store.health.alerts()) == (1, {})


def test_a_recovered_or_copied_version_keeps_its_depth_whatever_its_number(store, tmp_path):
    with store.versions.write("v7-0a", BASE):
        pass
    with store.versions.write_candidate(BASE) as (name, _):
        pass
    other = Store(tmp_path / "other")
    with other.versions.write(name, BASE) as draft:
        shutil.copytree(store.versions.folder(name), draft, dirs_exist_ok=True)
    recover(other.data_dir)
    assert (name[:3], other.versions.depth(name)) == ("v8-", 1)
