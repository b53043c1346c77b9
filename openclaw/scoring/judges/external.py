"""The client of an external judge. It adapts to servers that support only part of OpenAI's API."""

import asyncio
import json
import re
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from openclaw.config.learning import JudgeConfig
from openclaw.records import Json
from openclaw.scoring.judges.base import JudgeDown, JudgeError, JudgeMisconfigured, PromptRejected, backoff_s
from openclaw.text.unicode import well_formed

_ATTEMPTS = 3
"""Of one request. A brief failure then costs none of the votes that a turn already has."""
_LONGEST_WAIT_S = 10.0
"""A longer `Retry-After` is left to the caller, who can tell the user."""
_LONGEST_RETRY_AFTER_S = 3600.0
_MISCONFIGURED_PAUSE_S = 10.0


class _Busy(JudgeDown):
    """Worth another attempt in a moment."""


class _NotFound(JudgeMisconfigured):
    pass


class _BadRequest(PromptRejected):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(
            f"The judge rejected the request ({status}). If that goes on, check judge.model and its own log."
        )
        self.detail = detail
        """The server's words, which may quote the conversation and so are never shown."""


class ExternalModel:
    """Has one request in flight for each caller."""

    def __init__(self, session: aiohttp.ClientSession, url: str, config: JudgeConfig) -> None:
        self._session = session
        self._config = config
        self._roots = _api_roots(url)
        self._unsupported: set[str] = set()
        self._not_before = 0.0
        self.name = config.model

    async def answers(self, question: str, count: int) -> list[str]:
        """A server that ignores `n` is asked again for the rest."""
        self.name = self.name or await self._first_model()
        answers: list[str] = []
        while len(answers) < count:
            answers += _read_choices(await self._complete(question, count - len(answers)))
        return answers[:count]

    async def _first_model(self) -> str:
        """Some servers list nothing, and serve their one model under any name."""
        with suppress(_NotFound, _BadRequest, LookupError, TypeError):
            return str((await self._call("GET", "/models"))["data"][0]["id"])
        return "default"

    async def _complete(self, question: str, count: int) -> Any:
        """Leaves out each option that the server objects to, and from then on if that helped."""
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
            await self._keep_off()
            try:
                return await self._at_any_root(method, path, body)
            except _Busy as error:
                failures += 1
                pause_s = max(error.retry_after_s, backoff_s(failures, _LONGEST_WAIT_S))
                self._not_before = max(self._not_before, time.monotonic() + pause_s)
                if failures == _ATTEMPTS or pause_s > _LONGEST_WAIT_S:
                    raise

    async def _keep_off(self) -> None:
        """A pause that one request was told to make holds for all of them."""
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
    """Only `content` is read. Reasoning in a field of its own is a draft, whatever it has in a box."""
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
