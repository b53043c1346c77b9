"""What the stages report for the status: alerts, counters, and named JSON values called notes."""

import time
from typing import Any

from openclaw.store import serial
from openclaw.store.ledger import Ledger

EVALUATION_ALERT = "evaluation"
"""An evaluation found the serving version worse than one before it."""
TRAINER_SETTINGS = "trainer_settings"
_MACHINE_NOTES = frozenset({TRAINER_SETTINGS, "model", "max_context", "flow_run", "purpose"})


class Health:
    def __init__(self, ledger: Ledger, owners_ledger: Ledger) -> None:
        """The notes that hold for the whole machine are in the owner's ledger, whoever asks."""
        self._ledger = ledger
        self._owners_ledger = owners_ledger

    def alert(self, name: str, message: str) -> None:
        """Show a sentence in the status until `clear(name)`. It must hold no key and no conversation text."""
        self._ledger.execute(
            "INSERT INTO alerts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET message = excluded.message",
            name,
            message,
            time.time(),
        )

    def clear(self, name: str) -> None:
        if self._ledger.value("SELECT 1 FROM alerts WHERE name = ?", name):
            self._ledger.execute("DELETE FROM alerts WHERE name = ?", name)

    def show(self, name: str, message: str | None) -> None:
        """Raise an alert, or with no message clear it."""
        if message:
            self.alert(name, message)
        else:
            self.clear(name)

    def alerts(self) -> dict[str, str]:
        return dict(self._ledger.execute("SELECT name, message FROM alerts ORDER BY since").fetchall())

    def count(self, kind: str, name: str, n: int = 1) -> None:
        self._ledger.execute(
            "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n", kind, name, n
        )

    def counts(self, kind: str) -> dict[str, int]:
        return dict(
            self._ledger.execute("SELECT name, n FROM counts WHERE kind = ? AND n > 0", kind).fetchall()
        )

    def set_note(self, name: str, value: Any) -> None:
        query = "INSERT OR REPLACE INTO notes VALUES (?, ?)"
        self._ledger_of(name).execute(query, name, serial.dumps(value).decode())

    def note(self, name: str) -> Any:
        return serial.loads(self._ledger_of(name).value("SELECT value FROM notes WHERE name = ?", name))

    def trainer(self) -> dict[str, Any]:
        """The trainer's last report on this person, with its settings. It says nothing of another's work."""
        settings = self.note(TRAINER_SETTINGS) or {}
        return ({"phase": "idle"} if settings else {}) | (self.note("trainer") or {}) | settings

    def _ledger_of(self, note: str) -> Ledger:
        return self._owners_ledger if note in _MACHINE_NOTES else self._ledger
