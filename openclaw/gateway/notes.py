"""Choose the lessons that a request is shown as notes. Whatever fails here, the request is still served.

If the embedder fails, only the wishes without a condition are shown, and if the store fails, none.
"""

import threading
import time

from openclaw.errors import UserError
from openclaw.gateway.capture import Recorder
from openclaw.gateway.linking import Control
from openclaw.gateway.request import ChatRequest
from openclaw.lessons.scope import Scopes
from openclaw.model.embedding import Embedder
from openclaw.records import Lesson, LessonKind
from openclaw.store import STORE_ERRORS, Store

MOST_CHARACTERS = 4000
"""Of all the notes in one prompt."""
LOAD_WAIT_S = 20.0
"""For how long after a load begins requests wait for it."""
LOAD_RETRY_S = 60.0

_ALERT = "notes"


def takes_notes(request: ChatRequest, control: Control) -> bool:
    """Whether the reply is for a person, from the model as they have taught it. Nothing else gets notes."""
    return not (request.names_side_model or control.background or request.structure)


class Matcher:
    """Loads the embedder and the bank in the background, once for everybody. Only a lesson waits for it.

    The first load on a machine embeds the bank of requests, which is too slow to leave to the first lesson.
    """

    def __init__(self, embedder_name: str) -> None:
        self._embedder_name = embedder_name
        self._scopes: Scopes | None = None
        self._lock = threading.Lock()
        self._start_loading()

    def loaded(self) -> Scopes:
        if self._scopes is None:
            with self._lock:
                if not self._loader.is_alive() and time.monotonic() > self._load_began + LOAD_RETRY_S:
                    self._start_loading()
            self._loader.join(max(self._load_began + LOAD_WAIT_S - time.monotonic(), 0))
        if self._scopes is None:
            raise UserError(self._load_problem)
        return self._scopes

    def _start_loading(self) -> None:
        self._load_began = time.monotonic()
        self._load_problem = f"{self._embedder_name} is still loading"
        self._loader = threading.Thread(target=self._load, name="embedder", daemon=True)
        self._loader.start()

    def _load(self) -> None:
        try:
            self._scopes = Scopes(Embedder.load(self._embedder_name))
        except Exception as error:  # noqa: BLE001 (a request that needs it raises the alert)
            self._load_problem = str(error)


class Notes:
    """Matches one person's requests to their lessons."""

    def __init__(self, matcher: Matcher, store: Store, recorder: Recorder) -> None:
        self._matcher = matcher
        self._store = store
        self._recorder = recorder
        self._scopes: Scopes | None = None

    def fitting(self, request: str, version: str) -> list[Lesson]:
        """The lessons in force that `version` lacks and that apply to the person's words. It blocks."""
        try:
            lessons = self._store.lessons.notes(version)
        except STORE_ERRORS as error:
            self._recorder.alert(_ALERT, f"The lessons cannot be read ({error}). Chat goes on without notes.")
            return []
        chosen = [each for each in lessons if each.when is None and each.kind is LessonKind.WISH]
        try:
            if len(chosen) < len(lessons):
                self._scopes = self._scopes or self._matcher.loaded().private()
                chosen = self._scopes.fitting(request, lessons)
        except Exception as error:  # noqa: BLE001 (no fault of the embedder's may fail a chat)
            problem = f"Lessons cannot be matched to requests ({error})."
            self._recorder.alert(_ALERT, f"{problem} Chat goes on with the notes that always apply.")
        else:
            self._recorder.alert(_ALERT, None)
        return _newest(chosen)


def _newest(lessons: list[Lesson]) -> list[Lesson]:
    """As many of the last as `MOST_CHARACTERS` holds, in their order."""
    kept, room = [], MOST_CHARACTERS
    for lesson in reversed(lessons):
        if len(lesson.text) < room:
            kept.append(lesson)
            room -= len(lesson.text) + 1
    return kept[::-1]
