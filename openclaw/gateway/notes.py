"""Choose the lessons that a request is shown as notes."""

from openclaw.config import Config
from openclaw.gateway.capture import Recorder
from openclaw.gateway.linking import Control
from openclaw.gateway.request import ChatRequest
from openclaw.records import Lesson
from openclaw.store import Store


def takes_notes(request: ChatRequest, control: Control) -> bool:
    """Whether the reply is for a person, from the model as they have taught it. Nothing else gets notes."""
    return not (request.names_side_model or control.background)


class Notes:
    def __init__(self, config: Config, store: Store, recorder: Recorder) -> None:
        self._store = store

    def fitting(self, request: str, version: str) -> list[Lesson]:
        return []
