"""A line for each version that serves or is rejected, and for each alert as it comes and goes."""

import time
from contextlib import suppress

from openclaw.cli.common import console, counted
from openclaw.records import Standing
from openclaw.store import STORE_ERRORS, Store
from openclaw.supervisor.updates import Updates


class News:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._version = store.versions.current()
        self._updates = Updates(store)
        self._alerts: dict[str, str] = {}

    def print(self) -> None:
        """Print what has changed since the last call."""
        with suppress(*STORE_ERRORS):  # a failing disk must not end the command, and chat with it
            self._print_rejections()
            self._print_version()
            self._print_alerts()

    def _print_rejections(self) -> None:
        for version in self._updates.since_last_call():
            if version.standing == Standing.REJECTED:
                _line(f"The gate rejected {version.name}: {version.objection}.", "yellow")

    def _print_version(self) -> None:
        if (name := self._store.versions.current()) != self._version:
            self._version = name
            version = self._store.versions.get(name)
            turns = counted(version.turns, "turn") if version else ""
            _line(f"Now serving {name}" + (f", trained on {turns}." if turns else "."), "green")

    def _print_alerts(self) -> None:
        alerts = self._store.health.alerts()
        for name in alerts:
            if name not in self._alerts:  # its wording may change every second, with a count in it
                _line(f"Alert ({name}): {alerts[name]}", "yellow")
        for name in self._alerts.keys() - alerts.keys():
            _line(f"Resolved ({name}).", "dim")
        self._alerts = alerts


def _line(text: str, style: str) -> None:
    console.print(f"{time.strftime('%H:%M:%S')} {text}", style=style, markup=False)
