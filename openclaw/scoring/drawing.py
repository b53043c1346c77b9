"""The scorer's second loop: draw lessons from a person's words. It never waits for the judge's."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.lessons.book import LessonBook
from openclaw.model.embedding import Embedder
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.lesson_queue import Saying
from openclaw.store.people import People
from openclaw.store.rota import Rota

log = logging.getLogger(__name__)

ALERT = "lessons"
_POLL_S = 0.05
_STORE_PAUSE_S = 2.0
_EMBEDDER_PAUSE_S = 30.0
_BURST_S = 1.0
_BOOKS_KEPT = 32

_Books = Callable[[Store], LessonBook]
"""Gives each person a book of their own, on the one embedder."""


async def draw_lessons(store: Store, config: Config) -> None:
    """Empty each person's queue of words until cancelled. A method that learns no lessons draws none."""
    books = await _open_books(store, config.lessons.embedder) if config.train.traits.learns_lessons else None
    rota = Rota(People(store))
    while True:
        try:
            await asyncio.to_thread(_drain, rota, books)
        except STORE_ERRORS as error:
            log.warning("The list of people cannot be read, and will be tried again: %s", error)
            await asyncio.sleep(_STORE_PAUSE_S)
        await asyncio.sleep(_POLL_S)


async def _open_books(store: Store, name: str) -> _Books:
    def load() -> _Books:
        books = lru_cache(_BOOKS_KEPT)(partial(LessonBook, embedder=Embedder.load(name)))
        with suppress(*STORE_ERRORS):
            books(store).warm_up()
        return books

    while True:
        try:
            books = await asyncio.to_thread(load)
        except UserError as error:
            await _show(
                store, f"{error} No lesson is drawn until it can. What you say waits, and is not lost."
            )
            await asyncio.sleep(_EMBEDDER_PAUSE_S)
        else:
            await _show(store, None)
            return books


async def _show(store: Store, message: str | None) -> None:
    if message:
        log.warning(message)
    with suppress(*STORE_ERRORS):
        await asyncio.to_thread(store.health.show, ALERT, message)


def _drain(rota: Rota, books: _Books | None) -> None:
    """Work for a moment, since a thread cannot be cancelled. People take turns, one saying each."""
    rota.refresh()
    deadline = time.monotonic() + _BURST_S
    while time.monotonic() < deadline and (store := rota.take()):
        with rota.resting_on_failure(store, _STORE_PAUSE_S):
            if books is None:
                store.lesson_queue.clear()
            elif saying := store.lesson_queue.next():
                _hear(store, books(store), saying)
                rota.keep(store)


def _hear(store: Store, book: LessonBook, saying: Saying) -> None:
    try:
        book.hear(saying)
    except STORE_ERRORS:
        raise
    except Exception:  # words that break the reading would otherwise stop the judge at every restart
        log.exception("No lesson could be drawn from the words about turn %s.", saying.turn_id)
        store.lesson_queue.finish(saying.job)
