"""All that the gateway holds for one person. A route reaches a store only through its caller's account."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from starlette.requests import Request

from openclaw.config import Config
from openclaw.gateway.capture import Recorder
from openclaw.gateway.notes import Matcher, Notes
from openclaw.gateway.recall import Recall
from openclaw.model.codec import Codec
from openclaw.observe.metrics import Metrics
from openclaw.store import Store
from openclaw.store.people import OWNER, People, Person

CALLER = "openclaw.caller"
"""Where in a request's scope the guards put its account."""
_WRITING_THREADS = 6
"""A person whose ledger is locked keeps at most two of them waiting."""


@dataclass(frozen=True, slots=True)
class Account:
    """One person's store and memory. What is heavy in it, such as the tokenizer, is shared."""

    person: Person
    codec: Codec
    recorder: Recorder
    notes: Notes
    recall: Recall
    metrics: Metrics
    durable_store: Callable[[], Store]
    """For managing. Unlike a captured turn, a rollback must be on the disk before it is answered."""
    people: People | None
    """Only the owner has the others."""


def caller(http: Request) -> Account:
    """The account of the person whose key came with the request. A route that needs no key has none."""
    account: Account = http.scope[CALLER]
    return account


class Accounts:
    """Opens each person's account on first use. Use it from the event loop."""

    def __init__(self, config: Config, people: People, codec: Codec) -> None:
        self._people = people
        self._durable = People(Store(config.data_dir))
        self._codec = codec
        self._matcher = Matcher(config.lessons.embedder)
        self._threads = ThreadPoolExecutor(_WRITING_THREADS, "store")
        self.owner = self._new(OWNER)
        self._open = {OWNER.id: self.owner}

    async def of(self, person: Person) -> Account:
        """Raises `UserError` or one of `STORE_ERRORS` if their store cannot be opened."""
        return self._open.get(person.id) or self._open.setdefault(
            person.id, await asyncio.to_thread(self._new, person)
        )

    def in_use(self) -> list[Account]:
        """Those that are open, the owner's first."""
        return list(self._open.values())

    def drop_removed(self) -> None:
        """Let go of what is remembered of people who have been removed."""
        for person_id in [id_ for id_, each in self._open.items() if each.recorder.is_orphaned()]:
            del self._open[person_id]

    def close(self) -> None:
        for account in self._open.values():
            account.recorder.stop_waiting()
        self._threads.shutdown()

    def _new(self, person: Person) -> Account:
        store = self._people.store(person)
        recorder = Recorder(store, self._threads)
        return Account(
            person=person,
            codec=self._codec if store.is_owner else self._codec.private(),
            recorder=recorder,
            notes=Notes(self._matcher, store, recorder),
            recall=Recall(store, lambda: [each.recall for each in self.in_use()]),
            metrics=Metrics(store),
            durable_store=partial(self._durable.store, person),
            people=self._durable if store.is_owner else None,
        )
