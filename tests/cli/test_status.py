import gc
import re

import pytest

from openclaw.cli.common import find_data_dir
from openclaw.config import load_config
from openclaw.observe.status import status
from openclaw.records import Drop, Exclusion
from openclaw.store import Store
from tests.support.loop import cli
from tests.support.turns import add_judged, make_turn

FRAMEWORKS = {"torch", "transformers", "prefect", "verl", "ray", "fastapi", "aiohttp", "httpx", "polars"}
ARRAYS = {"pyarrow", "numpy", "pandas"}
SETTINGS = {"openclaw.config", "omegaconf", "yaml"}


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", ARRAYS | SETTINGS | {"asyncio", "pydantic", "sqlite3"}),
        ("status", ARRAYS | SETTINGS | {"asyncio"}),
        ("status --json", ARRAYS | SETTINGS | {"asyncio"}),
        ("status combine", ARRAYS),
        ("sessions", SETTINGS),
    ],
)
def test_looking_imports_nothing_heavy(line, unwanted, store):
    add_judged(store)
    result = cli(*line.split(), f"data_dir={store.data_dir}", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported
    assert not imported & (FRAMEWORKS | unwanted)


def test_status_closes_the_ledger(tmp_path):
    Store(tmp_path)
    gc.collect()
    assert cli("status", f"data_dir={tmp_path}").returncode == 0
    assert [path.name for path in tmp_path.glob("ledger*")] == ["ledger.sqlite"]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["data_dir=~/a-b/../c.d"],
        ["data_dir=données"],
        ["data_dir='a b'"],
        ["data_dir=${oc.env:HOME}/a"],
        ["data_dir=a", "data_dir=b"],
        ["mine.yaml"],
    ],
    ids=" ".join,
)
def test_data_dir_is_found_where_the_settings_put_it(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("data_dir: elsewhere")
    assert find_data_dir(arguments) == load_config(arguments).data_dir


def test_status_shows_the_funnel_and_why_turns_did_not_train(run, store):
    add_judged(store)
    store.turns.exclude(store.turns.ready(1), Exclusion.TOO_LONG)
    add_judged(store)
    store.turns.capture(make_turn())
    store.health.count("drop", Drop.SIDE_TURN, 7)
    store.health.count("replay", "turns", 5)
    store.health.set_note("trainer", {"last_step": "Rejected: it refused."})
    store.health.alert("judge", "The judge at [/a/path] is down.")

    shown = run("status", f"data_dir={store.data_dir}").out
    assert shown.startswith("Nothing is running. `openclaw-rl up` starts it, with 1 turn ready.")
    assert "Is it getting better? Nothing to compare yet" in shown
    rows = (
        r"Captured +3",
        r"1 +waiting for what you say next",
        r"-1 +longer .*\(too_long\)",
        r"-7 +side turns",
    )
    for row in (*rows, r"Replayed +5 turns", r"Last step +Rejected: it refused."):
        assert re.search(row, shown)
    assert "The judge at [/a/path] is down." in shown
    assert "too long to train on. Raise train.max_tokens" in shown
    assert run("status", "--json", f"data_dir={store.data_dir}").json() == status(store)


def test_status_creates_no_data_dir(run, tmp_path):
    result = run("status", "--json")
    assert result.code == 1
    assert result.json()["error"].startswith("Nothing has run on")
    assert not any(tmp_path.iterdir())


def test_a_bad_setting_is_one_line(run):
    result = run("status", "gateway.prot=1")
    assert (result.code, result.out) == (1, "")
    assert result.err == "error: Unknown setting gateway.prot. Did you mean gateway.port?\n"
