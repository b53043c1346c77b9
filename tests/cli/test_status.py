import re

import pytest

from openclaw.observe.status import status
from openclaw.records import Drop, Exclusion
from tests.support.loop import cli
from tests.support.turns import add_judged, make_turn


@pytest.mark.parametrize("command", ["--help", "status", "sessions"])
def test_looking_imports_nothing_heavy(command, store):
    result = cli(command, f"data_dir={store.data_dir}", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "prefect", "verl", "ray", "fastapi", "aiohttp"}
    assert command == "sessions" or not imported & {"pyarrow", "numpy"}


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
    assert shown.startswith("1 turn ready, but no trainer is running.")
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
