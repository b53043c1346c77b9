"""Which lessons each turn's prompt showed as notes."""

from collections.abc import Iterable

from openclaw.store.ledger import Ledger


class Shown:
    """A turn's `messages` have no notes, but its `prompt_ids` do. This records whose, by id alone."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def record(self, turn_id: str, lesson_ids: Iterable[str]) -> None:
        for lesson_id in lesson_ids:
            self._ledger.execute("INSERT INTO shown VALUES (?, ?)", turn_id, lesson_id)
