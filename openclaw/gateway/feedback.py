"""`POST /v1/feedback`: a person's score or words, added to what is known of a turn."""

from typing import Annotated

from pydantic import Field

from openclaw.gateway.bookkeeper import Bookkeeper
from openclaw.gateway.errors import ApiError, invalid
from openclaw.gateway.wire.fields import Shape, validated
from openclaw.records import Json
from openclaw.store import STORE_ERRORS

MAX_TEXT = 8000


class _Feedback(Shape):
    id: str | None = None
    session_id: str | int | None = None
    score: Annotated[float, Field(ge=-1, le=1)] | None = None
    text: str = Field("", max_length=MAX_TEXT)


async def give_feedback(books: Bookkeeper, body: Json) -> Json:
    feedback = validated(_Feedback, body)
    text = feedback.text.strip()
    if not feedback.id and feedback.session_id is None:
        raise invalid("id", "give the id of a reply, or a session_id for its latest reply.")
    if feedback.score is None and not text:
        raise invalid("score", "give a score from -1 to 1, a text, or both.")
    try:
        rated = await books.rate(feedback.id, str(feedback.session_id), feedback.score, text)
    except STORE_ERRORS as error:
        raise ApiError(503, f"The feedback was not stored ({error}).", code="store_error") from error
    if rated is None:
        named = "id" if feedback.id else "session_id"
        message = f"No captured turn has this {named}. Side turns and failed replies are not captured."
        raise ApiError(404, message, code="turn_not_found", param=named)
    turn_id, verdict = rated
    return {"id": turn_id, "reward": verdict.reward, "hints": verdict.hints}
