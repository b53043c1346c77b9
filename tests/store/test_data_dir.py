import sqlite3

import pytest

from openclaw.errors import UserError
from openclaw.store import Store
from tests.support.turns import add_judged


def test_a_data_dir_is_private_and_keeps_to_its_model(store):
    assert store.data_dir.stat().st_mode & 0o777 == 0o700
    store.bind_model("mistyped")
    store.bind_model("one")
    add_judged(store)
    with pytest.raises(UserError, match=r"model\.name=one"):
        store.bind_model("other")


def test_a_ledger_from_a_newer_release_is_refused(store):
    sqlite3.connect(Store.ledger_path(store.data_dir)).execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="newer release"):
        Store(store.data_dir)


def test_one_trainer_at_a_time(store):
    with store.processes.hold("trainer"):
        assert store.processes.is_held("trainer")
        with (
            pytest.raises(UserError, match="Another trainer"),
            Store(store.data_dir).processes.hold("trainer", wait_s=0),
        ):
            pass
    assert not store.processes.is_held("trainer")


def test_the_folders_made_on_the_way_to_a_data_dir_are_private_too(tmp_path):
    Store(tmp_path / "yours" / "demo" / "1")
    assert (tmp_path / "yours").stat().st_mode & 0o777 == 0o700
