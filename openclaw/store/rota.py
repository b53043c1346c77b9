"""The order in which a stage takes people, so that a talkative one starves nobody."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from openclaw.store import STORE_ERRORS, Store
from openclaw.store.activity import Activity
from openclaw.store.people import People

log = logging.getLogger(__name__)


class Rota:
    """A queue of the stores that may have work. Each loop has its own.

    A store that is taken comes back when it changes, or when the loop calls `keep`, `again` or `rest`.
    """

    def __init__(self, people: People) -> None:
        self._activity = Activity(people)
        self._queue: dict[str, Store] = {}
        self._resting_until: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._queue)

    def refresh(self) -> list[Store]:
        """Queue the stores that may have new work, and return them. One that waits keeps its place."""
        stores = [store for store in self._activity.due() if not self._is_resting(store)]
        self._queue |= {store.person_id: store for store in stores}
        return stores

    def take(self) -> Store | None:
        """The store that has waited longest, if any."""
        while self._queue:
            store = self._queue.pop(next(iter(self._queue)))
            if not self._is_resting(store):
                return store
        return None

    def keep(self, store: Store) -> None:
        """Put it last."""
        self._queue.pop(store.person_id, None)
        self._queue[store.person_id] = store

    def again(self, store: Store, in_s: float = 0.0) -> None:
        """Queue it in `in_s` at the latest, even if nothing changes in it."""
        self._activity.again(store, in_s)

    def rest(self, store: Store, for_s: float) -> None:
        """Leave it out for that long, after a failure, and then queue it."""
        self._resting_until[store.person_id] = time.monotonic() + for_s
        self.again(store, for_s)

    @contextmanager
    def resting_on_failure(self, store: Store, for_s: float) -> Iterator[None]:
        """If the store fails in the block, it rests and the loop goes on with the others."""
        try:
            yield
        except STORE_ERRORS as error:
            if not store.is_removed():
                log.warning("The store %s failed, and will be tried again: %s", store.data_dir, error)
                self.rest(store, for_s)

    def _is_resting(self, store: Store) -> bool:
        if (left_s := self._resting_until.get(store.person_id, 0.0) - time.monotonic()) > 0:
            self.again(store, left_s)
        return left_s > 0
