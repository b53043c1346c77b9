"""The part of vLLM's completions API that we use: what we send, and the checks on what comes back."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from openclaw.records import Drop, FinishReason, Json, Sampling

_ECHO = b'"prompt_token_ids":['


class EngineError(Exception):
    """A request that gave no whole reply. `status` is the engine's HTTP status, if it refused."""

    def __init__(self, message: str, *, drop: Drop = Drop.ENGINE_ERROR, status: int | None = None) -> None:
        super().__init__(message)
        self.drop = drop
        self.status = status


class EngineUnavailable(EngineError):
    """The engine is down, or the request was held too long. The same request may succeed later."""


@dataclass(frozen=True, slots=True)
class Chunk:
    ids: list[int]
    logprobs: list[float]
    finish_reason: FinishReason | None = None


@dataclass(frozen=True, slots=True)
class TokenScore:
    logprob: float
    top: dict[int, float]


@dataclass(frozen=True, slots=True)
class EngineInfo:
    model: str
    max_context: int


def completion_body(
    model: str, prompt_ids: Sequence[int], sampling: Sampling, stop_ids: Sequence[int] = ()
) -> Json:
    """Names every sampling setting, because vLLM fills in a missing one from the model's own files."""
    return {
        "model": model,
        "prompt": list(prompt_ids),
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
    }


def parse(data: bytes) -> Json:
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
    """One frame of a stream, or None if it carries neither tokens nor the end."""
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
    try:
        top = answer["choices"][0]["logprobs"]["top_logprobs"][0]
        return [_finite(top[f"token_id:{id_}"]) for id_ in token_ids]
    except (LookupError, TypeError) as error:
        raise misaligned() from error


def read_scores(answer: Json, ids: Sequence[int], start: int, top_k: int) -> list[TokenScore]:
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
    """The first model that is not an adapter, or the `wanted` one, which may be served under another name."""
    try:
        cards = [card for card in listing["data"] if not card.get("parent")]
        if wanted is not None:
            named = [card for card in cards if card["id"] == wanted or card.get("root") == wanted]
            if not named and len({card.get("root") or card["id"] for card in cards}) > 1:
                raise EngineError("The engine serves several models, and none of them is model.name.")
            cards = named or cards
        return EngineInfo(str(cards[0]["id"]), int(cards[0]["max_model_len"]))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise EngineError("The engine lists no model with a `max_model_len`.") from error


def read_adapters(listing: Json) -> set[str]:
    """Of a listing that `read_info` has accepted."""
    return {str(card.get("id")) for card in listing["data"] if card.get("parent")}


def error_body(error: EngineError) -> Json:
    """vLLM's error shape, with our reason added so that it survives the router."""
    code = 503 if isinstance(error, EngineUnavailable) else error.status or 500
    return {"error": {"message": str(error), "code": code, "drop": error.drop.value}}


def read_error(body: Json, status: int | None) -> EngineError:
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
    """Turns one completion's server-sent events into chunks.

    aiohttp's own line reader refuses vLLM's first frame, which repeats the prompt.
    """

    def __init__(self, *, gather: bool) -> None:
        self.last: Chunk | None = None
        """The chunk with the finish reason, once it has come. `read` does not yield it."""
        self._gather = gather
        self._begun = False
        self._rest = b""

    def read(self, data: bytes) -> Iterator[Chunk]:
        """The tokens in `data`, and only then any error. `gather` joins them, bar the reply's first."""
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
    """Parsing the ids of a long prompt would take as long as parsing the whole reply."""
    before, key, after = frame.partition(_ECHO)
    return before + key + after[after.find(b"]") :]


def _cut_short() -> EngineError:
    return EngineError("The engine's stream ended before the reply did.", drop=Drop.ABORTED)
