"""Follow the version registry, in constant memory."""

from openclaw.records import Standing, Version
from openclaw.store import Store

_WINDOW = 20


class Updates:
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
