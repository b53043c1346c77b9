"""A lost ledger is never taken for a new one, and what is recovered waits for the person."""

import shutil

import pytest

from openclaw.errors import UserError
from openclaw.records import BASE, Exclusion, Standing
from openclaw.store import Store, recovery
from openclaw.store.forgetting import forget
from openclaw.store.recovery import recover
from openclaw.store.scan import Scan
from tests.support.traces import traces
from tests.support.turns import add_judged

LOSSES = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"\xff" * 100 + path.read_bytes()[100:]),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:9000]),
}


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
