"""The base model of one person's store, and changing it.

Token ids and adapters fit one model, and lessons fit any. So a change sets the turns and versions aside where
they are, still within reach of `forget` and retention, and the lessons are learned again.
"""

import shlex
import time
from collections.abc import Mapping
from pathlib import Path

from openclaw.errors import UserError
from openclaw.records import Exclusion
from openclaw.store.health import EVALUATION_ALERT, Health
from openclaw.store.ledger import Ledger
from openclaw.store.promotions import Promotions

_OWN = "own_model"
"""The note in a person's store. After a crash, or from a backup, it may differ from the owner's."""
_ALERTS = (EVALUATION_ALERT, "trainer_rejections")
"""They speak of the model that is left."""


class OtherModel(UserError):
    """The settings name another model than the one whose turns or versions are stored."""

    def __init__(self, data_dir: Path, held: str, wanted: str) -> None:
        change = shlex.join(["openclaw-rl", "change-model", f"model.name={wanted}", f"data_dir={data_dir}"])
        super().__init__(
            f"{data_dir} holds turns or versions of {held}, not {wanted}. To move the lessons to {wanted}, "
            f"which erases nothing, run:\n  {change}\nOr set model.name={held}, or another data_dir."
        )


class Models:
    """The model that a store is for, and those that it was for."""

    def __init__(self, ledger: Ledger, health: Health, *, is_owner: bool) -> None:
        self._ledger = ledger
        self._health = health
        self._note = "model" if is_owner else _OWN
        self._promotions = Promotions(ledger)

    def current(self) -> str | None:
        """None until something has run."""
        name: str | None = self._health.note(self._note) or self._health.note("model")
        return name

    def earlier(self) -> list[str]:
        return [name for (name,) in self._ledger.execute("SELECT name FROM earlier_models")]

    def has_history(self) -> bool:
        """Whether it holds a turn or a version."""
        return bool(self._ledger.value("SELECT 1 FROM turns UNION ALL SELECT 1 FROM versions LIMIT 1"))

    def change(self, name: str) -> None:
        """Make it the store of this model, in one transaction. One that it had before is as it was left."""
        if self._health.note(self._note) == name:
            return
        with self._ledger.durably(), self._ledger.transaction():
            if (leaving := self.current()) and leaving != name:
                self._leave(leaving)
                self._enter(name)
            self._health.set_note(self._note, name)

    def recover(self, last_used: Mapping[str, float]) -> None:
        """Record the models that a recovery found. Unless one is in use, the one used last now is."""
        if last_used and self.current() is None:
            self._health.set_note("model", max(last_used, key=last_used.__getitem__))
        others = [(name,) for name in last_used.keys() - {self.current()}]
        self._ledger.execute_many("INSERT OR IGNORE INTO earlier_models (name) VALUES (?)", others)

    def _leave(self, name: str) -> None:
        ledger = self._ledger
        if self.has_history():
            ledger.execute("REPLACE INTO earlier_models VALUES (?, (SELECT max(seq) FROM promotions))", name)
        ledger.execute("UPDATE versions SET other_model = ? WHERE other_model IS NULL", name)
        ledger.execute(  # without the quotes, which `forget` would not find there
            "REPLACE INTO earlier_findings SELECT ?, id, doubted, retrials,"
            " json_remove(findings, '$.request', '$.before', '$.after') FROM lessons",
            name,
        )
        ledger.execute("UPDATE lessons SET doubted = 0, retrials = 0, findings = NULL")
        ledger.execute("DELETE FROM lesson_examples")  # a cache, whose keys do not name the base
        for alert in _ALERTS:
            self._health.clear(alert)

    def _enter(self, name: str) -> None:
        ledger = self._ledger
        promotion = ledger.value("SELECT promotion FROM earlier_models WHERE name = ?", name)
        self._promotions.go_on_from(promotion, time.time())
        ledger.execute("UPDATE versions SET other_model = NULL WHERE other_model = ?", name)
        ledger.execute(
            "UPDATE lessons SET (doubted, retrials, findings) = (SELECT doubted, retrials, findings"
            " FROM earlier_findings WHERE model = ?1 AND lesson_id = id)"
            " WHERE id IN (SELECT lesson_id FROM earlier_findings WHERE model = ?1)",
            name,
        )
        ledger.execute(  # those of a third model are excluded again when the trainer reads them
            "UPDATE turns SET state = 'ready', reason = '' WHERE state = 'excluded' AND reason = ?",
            Exclusion.OTHER_MODEL,
        )
        ledger.execute("DELETE FROM earlier_findings WHERE model = ?", name)
        ledger.execute("DELETE FROM earlier_models WHERE name = ?", name)
