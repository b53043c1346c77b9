"""The subset of vLLM's completions API that we use: building requests, and validating responses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import orjson

from openclaw.records import Drop, FinishReason, Json, Sampling

_PROMPT_ECHO = b'"prompt_token_ids":['


class EngineError(Exception):
    """A request failed or its reply is incomplete.

    `drop` is the reason under which the lost turn is counted. `status` is the HTTP status, if there was one.
    """

    def __init__(self, message: str, *, drop: Drop = Drop.ENGINE_ERROR, status: int | None = None) -> None:
        super().__init__(message)
        self.drop = drop
        self.status = status


class EngineUnavailable(EngineError):
    """The engine is down, or the request was held too long. The same request may succeed later."""


def is_transient(error: EngineError) -> bool:
    """Whether the server is down, busy or failing, as opposed to refusing the request."""
    return isinstance(error, EngineUnavailable) or error.status in (408, 429) or (error.status or 0) >= 500


class Priority(IntEnum):
    """A request's `priority`. The built-in engine sets all others aside while it has one of `CHAT`."""

    CHAT = 0
    WARM_UP = 1
    """A prompt that is read ahead for a chat."""
    BACKGROUND = 2
    """The judge's, the teacher's or the gate's."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive tokens of a reply, with the log-probability of each."""

    ids: list[int]
    logprobs: list[float]
    finish_reason: FinishReason | None = None


@dataclass(frozen=True, slots=True)
class TokenScore:
    """A given token's log-probability, and the likeliest tokens at its position by id."""

    logprob: float
    top: dict[int, float]


@dataclass(frozen=True, slots=True)
class EngineInfo:
    """The base model's name on the engine, and its context window in tokens."""

    model: str
    max_context: int
    root: str = field(default="", compare=False)
    """The folder or hub name that it was loaded from."""


def completion_body(
    model: str,
    prompt_ids: Sequence[int],
    sampling: Sampling,
    stop_ids: Sequence[int] = (),
    grammar: str | None = None,
) -> Json:
    """The request body. It sets every sampling parameter, or vLLM would use the model's own defaults.

    `grammar`, in llguidance's Lark syntax, constrains the reply.
    """
    return {
        "model": model,
        "prompt": prompt_ids if isinstance(prompt_ids, list) else list(prompt_ids),
        "max_tokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "min_p": 0.0,
        "repetition_penalty": 1.0,
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
        "seed": sampling.seed,
        "stop": list(sampling.stop),
        "stop_token_ids": list(stop_ids),
        "skip_special_tokens": False,
        "logprobs": 0,
        "return_token_ids": True,
        "return_tokens_as_token_ids": True,
        **({"structured_outputs": {"grammar": grammar}} if grammar else {}),
    }


def parse(data: bytes) -> Json:
    """Decode a JSON object from the engine. NaN or infinity in it counts as a misaligned reply."""
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if b"NaN" in data or b"Infinity" in data:
            raise misaligned() from error
        value = None
    if not isinstance(value, dict):
        raise EngineError("The engine's answer is not a JSON object.")
    return value


def joined(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    return Chunk(
        [id_ for chunk in chunks for id_ in chunk.ids],
        [logprob for chunk in chunks for logprob in chunk.logprobs],
        chunks[-1].finish_reason,
    )


def read_chunk(frame: Json) -> Chunk | None:
    """Validate one frame of a stream. Returns None if it has neither tokens nor a finish reason."""
    if "error" in frame:
        raise read_error(frame, None)
    try:
        if not frame["choices"]:
            return None
        choice = frame["choices"][0]
        ids = choice.get("token_ids") or []
        logprobs = (choice.get("logprobs") or {}).get("token_logprobs") or []
        reason = choice.get("finish_reason")
        aligned = len(ids) == len(logprobs) and all(type(id_) is int and id_ >= 0 for id_ in ids)
        aligned = aligned and all(map(_is_finite, logprobs))
    except (LookupError, TypeError, AttributeError) as error:
        raise EngineError("The engine sent a frame that is not a completion.") from error
    if reason not in (None, "stop", "length"):
        raise EngineError("The engine ended the generation early.", drop=Drop.ABORTED)
    if not aligned:
        raise misaligned()
    return Chunk(ids, logprobs, reason) if ids or reason else None


def read_next_logprobs(answer: Json, token_ids: Sequence[int]) -> list[float]:
    """The log-probabilities of `token_ids` in the answer to a `logprob_token_ids` request."""
    try:
        top = answer["choices"][0]["logprobs"]["top_logprobs"][0]
        return [_finite(top[f"token_id:{id_}"]) for id_ in token_ids]
    except (LookupError, TypeError) as error:
        raise misaligned() from error


def read_top(answer: Json) -> list[tuple[int, dict[int, float]]]:
    """The tokens of a whole reply, each with its `top_logprobs` by id."""
    if (chunk := read_chunk(answer)) is None:
        raise misaligned()
    try:
        return [
            (id_, {int(name.removeprefix("token_id:")): _finite(logprob) for name, logprob in top.items()})
            for id_, top in zip(chunk.ids, answer["choices"][0]["logprobs"]["top_logprobs"], strict=True)
        ]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise misaligned() from error


def read_scores(answer: Json, ids: Sequence[int], start: int, top_k: int) -> list[TokenScore]:
    """The scores of `ids[start:]` in the answer to a `prompt_logprobs` request."""
    scores = []
    try:
        for id_, entry in zip(ids[start:], answer["choices"][0]["prompt_logprobs"][start:], strict=True):
            logprobs = {int(token): _finite(item["logprob"]) for token, item in entry.items()}
            likeliest = sorted(logprobs, key=logprobs.__getitem__, reverse=True)[:top_k]
            scores.append(TokenScore(logprobs[id_], {token: logprobs[token] for token in likeliest}))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise misaligned() from error
    return scores


def read_info(listing: Json, wanted: str | None = None) -> EngineInfo:
    """Find the base model in a `/v1/models` listing.

    `wanted` matches its served name or the path that it was loaded from. If the engine serves only one model,
    that one is taken whatever its name.
    """
    try:
        entries = [entry for entry in listing["data"] if not entry.get("parent")]
        if wanted is not None:
            named = [entry for entry in entries if entry["id"] == wanted or entry.get("root") == wanted]
            if not named and len({entry.get("root") or entry["id"] for entry in entries}) > 1:
                raise EngineError("The engine serves several models, and none of them is model.name.")
            entries = named or entries
        base = entries[0]
        return EngineInfo(str(base["id"]), int(base["max_model_len"]), str(base.get("root") or base["id"]))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise EngineError("The engine lists no model with a `max_model_len`.") from error


def read_adapters(listing: Json) -> dict[str, str | None]:
    """Each LoRA adapter's folder by its name, in a `/v1/models` listing that `read_info` has accepted."""
    return {str(entry.get("id")): entry.get("root") for entry in listing["data"] if entry.get("parent")}


def error_body(error: EngineError) -> Json:
    """The error in vLLM's JSON shape, plus `drop`, so that the router's callers get that too."""
    code = 503 if isinstance(error, EngineUnavailable) else error.status or 500
    return {"error": {"message": str(error), "code": code, "drop": error.drop.value}}


def read_error(body: Json, status: int | None) -> EngineError:
    """The exception for an error response: the inverse of `error_body`."""
    detail = body.get("error") or body.get("detail") or body
    fields = detail if isinstance(detail, dict) else {"message": detail}
    if status is None and isinstance(fields.get("code"), int):
        status = fields["code"]
    kind = EngineUnavailable if status in (502, 503, 504) else EngineError
    drop = next((drop for drop in Drop if drop == fields.get("drop")), Drop.ENGINE_ERROR)
    return kind(
        str(fields.get("message") or f"The engine answered {status}.")[:400], drop=drop, status=status
    )


def misaligned() -> EngineError:
    return EngineError("The engine's ids and log-probabilities do not line up.", drop=Drop.MISALIGNED)


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _finite(value: Any) -> float:
    if not _is_finite(value):
        raise misaligned()
    return float(value)


class FrameReader:
    """Parses one completion's server-sent events into chunks.

    vLLM's first frame repeats the prompt, and can be too long for aiohttp's own line reader. With `gather`,
    frames that arrive together are joined into one chunk, except the reply's first.
    """

    def __init__(self, *, gather: bool) -> None:
        self.last: Chunk | None = None
        """The final chunk, which has the finish reason. It is stored here instead of being yielded."""
        self._gather = gather
        self._begun = False
        self._rest = b""

    def read(self, data: bytes) -> Iterator[Chunk]:
        """Yield the chunks in the next bytes of the stream. Tokens before an error are yielded first."""
        if not data:
            raise _cut_short()
        *lines, self._rest = (self._rest + data).split(b"\n")
        gathered: list[Chunk] = []
        failure = None
        try:
            for chunk in self._chunks(lines):
                if self._begun and self._gather:
                    gathered.append(chunk)
                else:
                    self._begun = True
                    yield chunk
        except EngineError as error:
            failure = error
        if gathered:
            yield joined(gathered)
        if failure:
            raise failure

    def _chunks(self, lines: list[bytes]) -> Iterator[Chunk]:
        for line in lines:
            if not line.startswith(b"data:"):
                continue
            if (payload := line[5:].strip()) == b"[DONE]":
                raise _cut_short()
            chunk = read_chunk(parse(payload if self._begun else _without_echo(payload)))
            if chunk and chunk.finish_reason:
                if not (self._begun or chunk.ids):
                    raise misaligned()
                self.last = chunk
                return
            if chunk:
                yield chunk


def _without_echo(frame: bytes) -> bytes:
    """Remove the repeated prompt, which can take as long to parse as the whole reply."""
    before, key, after = frame.partition(_PROMPT_ECHO)
    return before + key + after[after.find(b"]") :]


def _cut_short() -> EngineError:
    return EngineError("The engine's stream ended before the reply did.", drop=Drop.ABORTED)
