"""Which people's stores may have work for a stage, found without opening the idle ones."""

import math
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from openclaw.errors import UserError
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.connections import RECENT
from openclaw.store.people import People, Person, UnknownPerson

ROUND_S = 900.0
"""Even a store that does not change is due about this often, for work that time alone brings."""
LINGER_S = 5.0
"""A store stays due this long after a change, since a commit reaches the file before readers see it."""
UNUSABLE_ALERT = "unusable_people"
_SCAN_SHARE = 0.01
"""Of its time, the most that a stage spends on looking at files."""


@dataclass
class _Watched:
    person: Person
    files: tuple[Path, Path]
    stamp: tuple[int, ...] | None = None
    changed_at: float = -math.inf
    due_at: float = -math.inf


class Activity:
    """Each loop has its own. It calls `due` on every pass, and `again` for a store that has work left.

    A store's calls raise `STORE_ERRORS` once its person is removed: `Store.is_removed` tells that case.
    """

    def __init__(self, people: People) -> None:
        self._people = people
        self._watched: dict[str, _Watched] = {}
        self._soon: dict[str, _Watched] = {}
        """Those that may be due before the next scan, so that a poll does not walk everybody."""
        self._unusable: set[str] = set()
        self._alert_raised: bool | None = None
        self._scan_at = -math.inf

    def due(self) -> list[Store]:
        """The owner's store, then each that is new to this loop, has just changed, or whose time has come.

        It blocks. One that cannot be opened is left out, and the owner gets an alert.
        """
        if time.monotonic() >= self._scan_at:
            self._scan()
        now, stores = time.monotonic(), [self._people.owner]
        for person_id, each in self._soon.copy().items():  # `again` may run on another thread
            if now >= each.due_at or now - each.changed_at < LINGER_S:
                if now >= each.due_at:  # by the id, so that the rounds do not all fall together
                    each.due_at = now + ROUND_S * (0.5 + zlib.crc32(person_id.encode()) / 2**32)
                if store := self._open(each.person):
                    stores.append(store)
        self._update_alert()
        return stores

    def again(self, store: Store, in_s: float = 0.0) -> None:
        """Have this store be due in `in_s` at the latest, even if nothing changes in it."""
        if each := self._watched.get(store.person_id):
            each.due_at = min(each.due_at, time.monotonic() + in_s)
            self._soon[store.person_id] = each

    def _scan(self) -> None:
        began, spent, people = time.monotonic(), time.thread_time(), self._people.all()[1:]
        self._watched = {each.id: self._watched.get(each.id) or self._watch(each) for each in people}
        for each in self._watched.values():
            if (stamp := _stamp(each.files)) != each.stamp:
                if each.stamp is not None or time.time() - max(stamp, default=0) / 1e9 < LINGER_S:
                    each.changed_at = began
                each.stamp, each.due_at = stamp, -math.inf
        self._scan_at = began + (time.thread_time() - spent) / _SCAN_SHARE
        self._soon = {
            person_id: each
            for person_id, each in self._watched.items()
            if each.due_at <= self._scan_at or began - each.changed_at < LINGER_S
        }
        self._unusable.intersection_update(self._watched)
        RECENT.close_idle()

    def _watch(self, person: Person) -> _Watched:
        ledger = Store.ledger_path(self._people.folder / person.id)
        return _Watched(person, (ledger, ledger.with_name(f"{ledger.name}-wal")))

    def _open(self, person: Person) -> Store | None:
        self._unusable.discard(person.id)
        try:
            return self._people.store(person)
        except UnknownPerson:
            return None
        except (UserError, *STORE_ERRORS):
            self._unusable.add(person.id)
            return None

    def _update_alert(self) -> None:
        """The first call also clears the alert of an earlier run."""
        if (raised := bool(self._unusable)) != self._alert_raised:
            message = "A person's store cannot be opened. `openclaw-rl doctor` says whose, and what to do."
            with suppress(*STORE_ERRORS):
                self._people.owner.health.show(UNUSABLE_ALERT, message if raised else None)
                self._alert_raised = raised


def _stamp(files: tuple[Path, Path]) -> tuple[int, ...]:
    """The files' times and sizes. A reader leaves only an empty log, which does not count."""
    stamp: list[int] = []
    for path in files:
        try:
            state = path.stat()
        except OSError:
            continue
        if state.st_size:
            stamp += state.st_mtime_ns, state.st_size
    return tuple(stamp)
