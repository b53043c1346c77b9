"""The scorer's second loop: draw lessons from a person's words. It never waits for the judge's."""

import asyncio
import logging
import time
from contextlib import suppress

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.lessons.book import LessonBook
from openclaw.model.embedding import Embedder
from openclaw.store import STORE_ERRORS, Store

log = logging.getLogger(__name__)

ALERT = "lessons"
_POLL_S = 0.05
_STORE_PAUSE_S = 2.0
_EMBEDDER_PAUSE_S = 30.0
_BURST_S = 1.0


async def draw_lessons(store: Store, config: Config) -> None:
    """Empty the queue of words until cancelled. A method that learns no lessons draws none."""
    book = await _open_book(store, config.lessons.embedder) if config.train.traits.learns_lessons else None
    while True:
        try:
            await asyncio.to_thread(_drain, store, book)
        except STORE_ERRORS as error:
            log.warning("The store failed, and drawing lessons will be tried again: %s", error)
            await asyncio.sleep(_STORE_PAUSE_S)
        await asyncio.sleep(_POLL_S)


async def _open_book(store: Store, embedder: str) -> LessonBook:
    def load() -> LessonBook:
        book = LessonBook(store, Embedder.load(embedder))
        with suppress(*STORE_ERRORS):
            book.warm_up()
        return book

    while True:
        try:
            book = await asyncio.to_thread(load)
        except UserError as error:
            await _show(
                store, f"{error} No lesson is drawn until it can. What you say waits, and is not lost."
            )
            await asyncio.sleep(_EMBEDDER_PAUSE_S)
        else:
            await _show(store, None)
            return book


async def _show(store: Store, message: str | None) -> None:
    if message:
        log.warning(message)
    with suppress(*STORE_ERRORS):
        await asyncio.to_thread(store.health.show, ALERT, message)


def _drain(store: Store, book: LessonBook | None) -> None:
    """Work on the queue for a moment, since a thread cannot be cancelled."""
    if book is None:
        store.lesson_queue.clear()
        return
    deadline = time.monotonic() + _BURST_S
    while time.monotonic() < deadline and (saying := store.lesson_queue.next()):
        try:
            book.hear(saying)
        except STORE_ERRORS:
            raise
        except Exception:  # words that break the reading would otherwise stop the judge at every restart
            log.exception("No lesson could be drawn from the words about turn %s.", saying.turn_id)
            store.lesson_queue.finish(saying.job)
