"""Tell an engine that hangs from one that is reading a long prompt, or working through a queue."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from openclaw.config import Config

SILENCE_S = 45.0
"""How long an engine that has requests may give no token, if their prompts do not explain more."""
CPU_TOKENS_A_S = 10
GPU_TOKENS_A_S = 200
"""The slowest reading of a prompt that is allowed for. An external engine may be on a CPU."""
_BUILTIN_TOKENS = 1024
"""The built-in engine answers probes between the slices of a prompt, so a longer one explains no more."""
_MOMENT_S = 5.0


class Progress:
    """When one engine owes its next token. A token for any request shows that the others are only queued."""

    def __init__(self, config: Config) -> None:
        on_gpu = not config.engine.url and config.model.device == "cuda"
        self._tokens_a_s = GPU_TOKENS_A_S if on_gpu else CPU_TOKENS_A_S
        self._builtin = config.engine.kind == "builtin"
        self._probed = True
        self.last_token = 0.0
        self._requests = 0
        self._unread: dict[object, int] = {}
        """The length of the prompt of each request that has had no token yet."""
        self._silent_since = 0.0
        self._due: float | None = None

    @property
    def stalled(self) -> bool:
        return self._due is not None and time.monotonic() > self._due

    @contextmanager
    def request(self, prompt_tokens: int) -> Iterator[Callable[[], None]]:
        """For as long as a request is in flight. Call the result at each of its tokens."""

        def got_token() -> None:
            self._unread.pop(got_token, None)
            self._heard()

        now = time.monotonic()
        self._unread[got_token] = prompt_tokens
        if self._due is None:
            self._silent_since, self._due = now, now + SILENCE_S
        # A prompt that comes well into a silence is queued behind its cause, and explains nothing.
        if not self.stalled and (not self._requests or now - self._silent_since < _MOMENT_S):
            self._due = max(self._due, now + self._reading_s())
        self._requests += 1
        try:
            yield got_token
        finally:
            self._requests -= 1
            self._unread.pop(got_token, None)
            # A client that gave up on a silent engine leaves the debt standing, for a probe to settle.
            if not self._requests and not self.stalled and time.monotonic() - self._silent_since < _MOMENT_S:
                self._due = None

    def probe_answered(self) -> None:
        """That explains why a request has not begun, but not why replies that have begun all stand still."""
        self.last_token, self._probed = time.monotonic(), True
        if self._unread or not self._requests:
            self._heard()

    def expect_no_probes(self) -> None:
        """The engine is about to sleep, so only the requests that are left can show its progress."""
        self._probed = False
        if self._due is not None:
            self._due = max(self._due, self._silent_since + self._reading_s()) if self._requests else None

    def _heard(self) -> None:
        now = self.last_token = self._silent_since = time.monotonic()
        self._due = now + max(SILENCE_S, self._reading_s()) if self._requests else None

    def _reading_s(self) -> float:
        tokens = sum(self._unread.values())
        return (min(tokens, _BUILTIN_TOKENS) if self._builtin and self._probed else tokens) / self._tokens_a_s
