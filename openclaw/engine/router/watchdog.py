"""Tell a hung engine from one that is prefilling a long prompt or working through a queue."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from openclaw.config import Config

SILENCE_S = 45.0
"""How long an engine with requests may generate no token, unless their prefill needs longer."""
CPU_TOKENS_PER_S = 10
GPU_TOKENS_PER_S = 200
"""The slowest prefill that is allowed for. An external engine counts as a CPU until it has been timed."""
_TIMED_TOKENS = 512
_MARGIN = 4
"""Prompts of this many tokens are timed, and a later one may be this many times slower than any."""
_BUILTIN_TOKENS = 1024
"""The most prefill allowed for on the built-in engine, which answers probes between a prompt's chunks."""
_GRACE_S = 5.0
"""Once a silence is this long, requests that arrive or leave no longer move the deadline."""


class Watchdog:
    """Keeps a deadline for one engine's next token. The engine is `stalled` once that has passed.

    A token for any request resets the deadline, since it shows that the other requests are only queued.
    """

    def __init__(self, config: Config) -> None:
        on_gpu = not config.engine.url and config.model.device == "cuda"
        self._tokens_per_s = GPU_TOKENS_PER_S if on_gpu else CPU_TOKENS_PER_S
        self._builtin = config.engine.kind == "builtin"
        self._external = bool(config.engine.url)
        self._slowest_s_per_token: float | None = None
        self._probed = True
        self.last_token = 0.0
        self._requests = 0
        self._prefilling: dict[object, int] = {}
        """The length of the prompt of each request that has had no token yet."""
        self._silent_since = 0.0
        self._deadline: float | None = None

    @property
    def stalled(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline

    @contextmanager
    def request(self, prompt_tokens: int) -> Iterator[Callable[[], None]]:
        """Track a request while it is in flight. Yields a function to call at each of its tokens."""

        def got_token() -> None:
            if self._prefilling.pop(got_token, 0) >= _TIMED_TOKENS and self._external:
                taken = (time.monotonic() - now) / prompt_tokens
                self._slowest_s_per_token = max(taken, self._slowest_s_per_token or 0.0)
            self._reset()

        now = time.monotonic()
        self._prefilling[got_token] = prompt_tokens
        if self._deadline is None:
            self._silent_since, self._deadline = now, now + SILENCE_S
        # A prompt that arrives well into a silence did not cause it, so it earns no extra time.
        if not self.stalled and (not self._requests or now - self._silent_since < _GRACE_S):
            self._deadline = max(self._deadline, now + self._prefill_s())
        self._requests += 1
        try:
            yield got_token
        finally:
            self._requests -= 1
            self._prefilling.pop(got_token, None)
            # If the last client gave up on a silent engine, the deadline stays until a probe succeeds.
            if not self._requests and not self.stalled and time.monotonic() - self._silent_since < _GRACE_S:
                self._deadline = None

    def probe_answered(self) -> None:
        """Record a successful probe. It resets the deadline, unless every request is stuck mid-reply."""
        self.last_token, self._probed = time.monotonic(), True
        if self._prefilling or not self._requests:
            self._reset()

    def expect_no_probes(self) -> None:
        """Call before the engine sleeps: probes stop, so the remaining prompts get their full time."""
        self._probed = False
        if self._deadline is not None:
            self._deadline = (
                max(self._deadline, self._silent_since + self._prefill_s()) if self._requests else None
            )

    def _reset(self) -> None:
        now = self.last_token = self._silent_since = time.monotonic()
        self._deadline = now + max(SILENCE_S, self._prefill_s()) if self._requests else None

    def _prefill_s(self) -> float:
        tokens = sum(self._prefilling.values())
        if self._builtin and self._probed:
            tokens = min(tokens, _BUILTIN_TOKENS)
        if self._slowest_s_per_token is not None:
            return tokens * min(_MARGIN * self._slowest_s_per_token, 1 / self._tokens_per_s)
        return tokens / self._tokens_per_s
