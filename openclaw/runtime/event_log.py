"""Polls the store for new versions and alerts, which the terminal and Prefect's UI show."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from openclaw.records import Standing, Version
from openclaw.store import Store
from openclaw.text.counting import counted

_WINDOW = 20


class Event(NamedTuple):
    """One line for the terminal."""

    kind: Literal["version", "warning", "resolved"]
    text: str


class VersionFeed:
    """Reports changes among the newest versions. It remembers only those, so its memory is bounded."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: set[tuple[str, Standing]] = set()
        self.since_last_call()

    def since_last_call(self) -> list[Version]:
        """The versions that have been made, or that the gate has ruled on. Oldest first."""
        latest = self._store.versions.all(_WINDOW)
        fresh = [version for version in latest if (version.name, version.standing) not in self._known]
        self._known = {(version.name, version.standing) for version in latest}
        return fresh


class EventLog:
    """An event for each version that serves or is rejected, and for each alert as it comes and goes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._serving = store.versions.current()
        self._versions = VersionFeed(store)
        self._alerts: dict[str, str] = {}

    def since_last_call(self) -> Iterator[Event]:
        for version in self._versions.since_last_call():
            if version.standing == Standing.REJECTED:
                yield Event("warning", f"The gate rejected {version.name}: {version.objection}.")
        yield from self._serving_changes()
        yield from self._alert_changes()

    def _serving_changes(self) -> Iterator[Event]:
        if (name := self._store.versions.current()) != self._serving:
            self._serving = name
            yield Event("version", f"Now serving {name}{self._what_it_holds(name)}.")

    def _what_it_holds(self, name: str) -> str:
        if lessons := len(self._store.lessons.held_by(name)):
            return f", which holds {counted(lessons, 'lesson')}"
        version = self._store.versions.get(name)
        return f", trained on {counted(version.turns, 'turn')}" if version else ""

    def _alert_changes(self) -> Iterator[Event]:
        before, self._alerts = self._alerts, self._store.health.alerts()
        for name, message in self._alerts.items():
            if name not in before:  # its wording may change every second, with a count in it
                yield Event("warning", f"Alert ({name}): {message}")
        for name in before.keys() - self._alerts.keys():
            yield Event("resolved", f"Resolved ({name}).")
