"""The models that judges call: `ServedModel` on one of our engines, and `ExternalModel` at a URL.

Both turn every failure into a `JudgeError`.

External servers differ. One that ignores `n` is asked again for the missing votes, and an option that one
rejects is left out from then on. Reasoning, in a field of its own or in `<think>`, is not read.
"""

import asyncio
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp

from openclaw.config.learning import JudgeConfig
from openclaw.engine.client import EngineClient, EngineError, EngineInfo, EngineUnavailable
from openclaw.model.codec import Codec
from openclaw.records import Json, Sampling
from openclaw.scoring.judges.base import (
    JudgeDown,
    JudgeError,
    JudgeMisconfigured,
    JudgeStarting,
    PromptRejected,
    backoff_s,
)
from openclaw.text.unicode import well_formed

_SHORTEST_ANSWER = 256
"""Tokens that a prompt must leave free for the reasoning."""
_ATTEMPTS = 3
"""Of one request to an external judge, so that a brief failure does not cost the votes so far."""
_LONGEST_WAIT_S = 10.0
"""A longer `Retry-After` is left to the caller, who can tell the user."""
_LONGEST_RETRY_AFTER_S = 3600.0
_MISCONFIGURED_PAUSE_S = 10.0


class ServedModel:
    """The frozen base or a launched judge. `name` is the model to ask for, and None is the engine's own."""

    def __init__(self, client: EngineClient, codec: Codec, config: JudgeConfig, name: str | None) -> None:
        self._client = client
        self._codec = codec
        self._config = config
        self._name = name
        self._info: EngineInfo | None = None

    async def for_person(self, person_id: str) -> Self:
        """The same model, with that person's own part of the engine's prefix cache."""
        with self._as_judge_errors():
            await self._engine_info()  # so that all copies know that the engine has started
        model = copy(self)
        model._client = self._client.salted(person_id)
        return model

    async def word_logprobs(self, question: str, opening: str, words: Sequence[str]) -> list[float]:
        """How likely each word is to come next in an answer that starts with `opening`. One forward pass."""
        prompt = self._codec.encode_prompt([{"role": "user", "content": question}], prefill=opening)
        position = len(self._codec.encode_text(opening))
        first_ids = [self._codec.encode_text(f"{opening} {word}")[position] for word in words]
        with self._as_judge_errors():
            model, _ = await self._fit(prompt, spare=1)
            return await self._client.next_logprobs(model, prompt, first_ids)

    async def answers(self, question: str, count: int) -> list[str]:
        """Sample `count` answers. One that reaches the length limit is returned empty."""
        prompt = self._codec.encode_prompt([{"role": "user", "content": question}])
        with self._as_judge_errors():
            model, room = await self._fit(prompt, spare=min(_SHORTEST_ANSWER, self._config.max_tokens))
            sampling = Sampling(min(room, self._config.max_tokens), self._config.temperature)
            samples = [asyncio.create_task(self._answer(model, prompt, sampling)) for _ in range(count)]
            try:
                return await asyncio.gather(*samples)
            finally:
                for sample in samples:
                    sample.cancel()

    async def _answer(self, model: str, prompt: list[int], sampling: Sampling) -> str:
        chunk = await self._client.generate(model, prompt, sampling, stop_ids=self._codec.stop_ids)
        return self._codec.read_reply(prompt, chunk.ids)["content"] if chunk.finish_reason == "stop" else ""

    async def _fit(self, prompt: list[int], spare: int) -> tuple[str, int]:
        """The model's name, and the tokens that its window has left after the prompt."""
        info = await self._engine_info()
        if (room := info.max_context - len(prompt)) < spare:
            raise PromptRejected("The judge's window is too small for its prompt. Raise model.max_context.")
        return self._name or info.model, room

    async def _engine_info(self) -> EngineInfo:
        self._info = self._info or await self._client.info()
        return self._info

    @contextmanager
    def _as_judge_errors(self) -> Iterator[None]:
        try:
            yield
        except EngineUnavailable as error:
            kind = JudgeDown if self._info else JudgeStarting
            raise kind("The engine that the judge runs on does not answer.") from error
        except EngineError as error:
            raise JudgeError(f"The judge's engine failed ({error.status or error.drop}).") from error


class _Busy(JudgeDown):
    """A failure that is worth retrying in a moment."""


class _NotFound(JudgeMisconfigured):
    """No such route or model at this URL."""


class _BadRequest(PromptRejected):
    """A 4xx that may be about the prompt or about one of the options."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(
            f"The judge rejected the request ({status}). If that goes on, check judge.model and its own log."
        )
        self.detail = detail
        """The server's words, which may quote the conversation and so are never shown."""


class ExternalModel:
    """A model behind an OpenAI-compatible URL. It adapts to servers that support only part of that API."""

    def __init__(self, session: aiohttp.ClientSession, url: str, config: JudgeConfig) -> None:
        self._session = session
        self._config = config
        self._roots = _api_roots(url)
        self._unsupported: set[str] = set()
        self._not_before = 0.0
        self.name = config.model

    async def answers(self, question: str, count: int) -> list[str]:
        """Sample `count` answers, one request at a time. A server that ignores `n` is asked again."""
        self.name = self.name or await self._first_model()
        answers: list[str] = []
        while len(answers) < count:
            answers += _read_choices(await self._complete(question, count - len(answers)))
        return answers[:count]

    async def _first_model(self) -> str:
        """The first model that the server lists. Some list none, and accept any name."""
        with suppress(_NotFound, _BadRequest, LookupError, TypeError):
            return str((await self._call("GET", "/models"))["data"][0]["id"])
        return "default"

    async def _complete(self, question: str, count: int) -> Any:
        """Request a completion. Options that the server rejects are dropped, for good if that helps."""
        body = {"model": self.name, "messages": [{"role": "user", "content": well_formed(question)}]}
        options: Json = {"temperature": self._config.temperature, "max_tokens": self._config.max_tokens}
        if count > 1:
            options["n"] = count
        left_out = set(self._unsupported)
        while True:
            sent = {name: value for name, value in options.items() if name not in left_out}
            try:
                answer = await self._call("POST", "/chat/completions", body | sent)
            except _BadRequest as error:
                named = {name for name in sent if re.search(rf"(?<!\\)\b{name}\b", error.detail)}
                if not (suspects := named or sent.keys() & {"n"}):
                    raise
                left_out |= suspects
            else:
                self._unsupported |= left_out
                return answer

    async def _call(self, method: str, path: str, body: Json | None = None) -> Any:
        failures = 0
        while True:
            await self._wait_out_pause()
            try:
                return await self._at_any_root(method, path, body)
            except _Busy as error:
                failures += 1
                pause_s = max(error.retry_after_s, backoff_s(failures, _LONGEST_WAIT_S))
                self._not_before = max(self._not_before, time.monotonic() + pause_s)
                if failures == _ATTEMPTS or pause_s > _LONGEST_WAIT_S:
                    raise

    async def _wait_out_pause(self) -> None:
        """Wait for the backoff or `Retry-After` of any earlier request. It applies to all of them."""
        while (wait_s := self._not_before - time.monotonic()) > 0:
            if wait_s > _LONGEST_WAIT_S:
                raise JudgeDown(f"The judge asked for a pause of {wait_s:.0f} s.", retry_after_s=wait_s)
            await asyncio.sleep(wait_s)

    async def _at_any_root(self, method: str, path: str, body: Json | None) -> Any:
        *earlier, last = self._roots
        for root in earlier:
            with suppress(_NotFound):
                return await self._send(method, root, path, body)
        return await self._send(method, last, path, body)

    async def _send(self, method: str, root: str, path: str, body: Json | None) -> Any:
        key = self._config.api_key
        try:
            async with self._session.request(
                method,
                root + path,
                json=body,
                headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
                timeout=aiohttp.ClientTimeout(total=self._config.timeout_s),
                allow_redirects=False,
            ) as response:
                text = (await response.read()).decode(errors="replace")
        except TimeoutError as error:
            limit = f"{self._config.timeout_s:g} s"
            raise JudgeDown(f"The judge did not answer within {limit} (judge.timeout_s).") from error
        except aiohttp.ClientError as error:
            raise _Busy(f"The judge at judge.url cannot be reached ({type(error).__name__}).") from error
        if response.status != 200:
            raise _failure(response.status, text, retry_after_s(response.headers.get("Retry-After", "")))
        try:
            answer = json.loads(text)
        except ValueError:
            raise _NotFound("The judge's answer is not JSON. Check judge.url.") from None
        if body is not None:
            self._roots = [root]
        return answer


def _api_roots(url: str) -> list[str]:
    """Where `/chat/completions` may be, likeliest first."""
    root = url.removesuffix("/chat/completions")
    if root != url or root.endswith("/v1"):
        return [root]
    return [root, f"{root}/v1"] if urlsplit(root).path else [f"{root}/v1", root]


def _failure(status: int, detail: str, wait_s: float) -> JudgeError:
    if status in (401, 402, 403):
        return JudgeMisconfigured(
            f"The judge refused the key ({status}). Check judge.api_key or OPENCLAW_RL_JUDGE_API_KEY, "
            "and the account that it belongs to.",
            retry_after_s=max(wait_s, _MISCONFIGURED_PAUSE_S),
        )
    if status in (404, 405) or status < 400:
        return _NotFound(
            f"The judge has no such route or model ({status}). Check judge.url and judge.model.",
            retry_after_s=max(wait_s, _MISCONFIGURED_PAUSE_S),
        )
    if status in (408, 409, 429) or status >= 500:
        return _Busy(f"The judge is overloaded or failing ({status}).", retry_after_s=wait_s)
    return _BadRequest(status, detail)


def retry_after_s(header: str) -> float:
    """The wait that a `Retry-After` header asks for, in seconds or as a date. 0 if it is neither."""
    try:
        wait_s = float(header)
    except ValueError:
        try:
            date = parsedate_to_datetime(header)
        except ValueError:
            return 0.0
        wait_s = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return min(wait_s, _LONGEST_RETRY_AFTER_S) if wait_s > 0 else 0.0


def _read_choices(completion: Any) -> list[str]:
    """Each choice's `content`, empty if it was cut short. A separate reasoning field is ignored."""
    try:
        answers = [
            _text(choice["message"].get("content"))
            if choice.get("finish_reason") not in ("length", "content_filter", "abort", "error")
            else ""
            for choice in completion["choices"]
        ]
    except (LookupError, TypeError, AttributeError):
        answers = []
    if not answers:
        raise JudgeError("The judge's answer is not a chat completion. If that goes on, check judge.url.")
    return answers


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return well_formed(content) if isinstance(content, str) else ""
