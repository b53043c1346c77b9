"""What a Prefect server knows, as its UI would ask for it."""

import sqlite3
import time
from contextlib import closing, suppress

import httpx

from tests.support.waiting import eventually


def key_of(data_dir):
    return (data_dir / "prefect" / "key").read_text()


class Prefect:
    def __init__(self, ui_url, data_dir):
        auth = tuple(key_of(data_dir).split(":"))
        self._api = httpx.Client(base_url=f"{ui_url}/api", auth=auth, trust_env=False, timeout=120)

    def all(self, kind):
        return eventually(lambda: self._ask(f"{kind}/filter", {})).json()

    def state(self, run_id):
        return next((run["state_type"] for run in self.all("flow_runs") if run["id"] == run_id), None)

    def tasks(self, state):
        """The number of attempts of each task run that is in this state, by name."""
        return {run["name"]: run["run_count"] for run in self.all("task_runs") if run["state_type"] == state}

    def artifact(self, key):
        return next((each["data"] for each in self.all("artifacts/latest") if each["key"] == key), "")

    def cancel(self, run_id):
        """What the Cancel button sends."""
        body = {"state": {"type": "CANCELLING"}, "force": True}
        eventually(lambda: self._ask(f"flow_runs/{run_id}/set_state", body))

    def _ask(self, path, body):
        """None while the server is down, or its database is locked."""
        time.sleep(0.5)  # tests ask in a loop, and each answer costs the server more than it costs us
        with suppress(httpx.TransportError):
            answer = self._api.post(path, json=body)
            return None if answer.status_code == 503 else answer.raise_for_status()


def recorded(data_dir, table, column="state_type"):
    """From the database, so also once the server has gone."""
    with closing(sqlite3.connect(data_dir / "prefect" / "prefect.db", timeout=60)) as database:
        return [value for (value,) in database.execute(f"SELECT {column} FROM {table} ORDER BY created")]
