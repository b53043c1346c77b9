"""What a Prefect server knows, as its UI would ask for it."""

import sqlite3
from contextlib import closing, suppress

import httpx


class Prefect:
    def __init__(self, ui_url):
        self._api = f"{ui_url}/api"

    def all(self, kind):
        """Nothing while the server is down."""
        with suppress(httpx.HTTPError):
            return self._post(f"{kind}/filter", {})
        return []

    def state(self, run_id):
        return next((run["state_type"] for run in self.all("flow_runs") if run["id"] == run_id), None)

    def tasks(self, state):
        """The number of attempts of each task run that is in this state, by name."""
        return {run["name"]: run["run_count"] for run in self.all("task_runs") if run["state_type"] == state}

    def artifact(self, key):
        return next((each["data"] for each in self.all("artifacts/latest") if each["key"] == key), "")

    def cancel(self, run_id):
        """What the Cancel button sends."""
        self._post(f"flow_runs/{run_id}/set_state", {"state": {"type": "CANCELLING"}, "force": True})

    def _post(self, path, body):
        return (
            httpx.post(f"{self._api}/{path}", json=body, trust_env=False, timeout=120)
            .raise_for_status()
            .json()
        )


def recorded(data_dir, table, column="state_type"):
    """From the database, so also once the server has gone."""
    with closing(sqlite3.connect(data_dir / "prefect" / "prefect.db", timeout=60)) as database:
        return [value for (value,) in database.execute(f"SELECT {column} FROM {table} ORDER BY created")]
