"""Decide what goes into each forward pass, and run it."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from openclaw.engine.builtin.batch import Preempted, Segment
from openclaw.engine.builtin.job import Job, Token
from openclaw.engine.builtin.packed import PackedModel
from openclaw.engine.builtin.prefix_cache import BLOCK, PrefixCache
from openclaw.engine.protocol import EngineError

log = logging.getLogger(__name__)

Result = tuple[Job, Token | EngineError]

_FAILURES = (RuntimeError, MemoryError, ValueError, IndexError)
"""What PyTorch raises when a pass fails, as when it runs out of memory."""
_SPARE_TOKENS = 256
"""A sequence's KV cache grows by this many positions at a time."""


@dataclass(frozen=True)
class Limits:
    """The scheduler's limits on batch size and memory."""

    prompt_tokens: int = 256
    """Prompt tokens in one pass. It bounds the pause between a reply's tokens, and the logits in memory."""
    sequences: int = 32
    """Sequences in progress, of chat and of other work each. Further ones wait."""
    running_bytes: int = 3 << 30
    """Keys and values of chat's sequences in progress, above which further ones wait. Others get a third."""
    cache_bytes: int = 3 << 29
    cache_tokens: int = 1 << 17
    """The prefix cache holds the smaller of these two for chat, and less for other work."""
    patience_s: float = 8.0
    turn_s: float = 1.0
    """Once chat has kept other requests waiting for the first, they get the engine for the second."""


class Scheduler:
    """Continuous batching with chunked prefill.

    Each pass decodes one token of every reply in progress, and prefills a chunk of the waiting prompts. Chat
    goes first and alone, since on a CPU every row of a batch slows the others.
    """

    def __init__(self, model: PackedModel, limits: Limits) -> None:
        self._model = model
        self._limits = limits
        self._oldest_first = False
        self._waited_s = self._turn_left_s = 0.0
        self.cache = PrefixCache(min(limits.cache_tokens, limits.cache_bytes // model.bytes_per_token))

    def step(self, jobs: Sequence[Job], chat_arrived: threading.Event) -> list[Result]:
        """Run one pass over `jobs`, given in order of arrival. Returns the new tokens and any errors."""
        urgent, others = [job for job in jobs if job.is_urgent], [job for job in jobs if not job.is_urgent]
        if not others:
            self._waited_s = self._turn_left_s = 0.0
        elif self._waited_s > self._limits.patience_s:
            self._turn_left_s = self._limits.turn_s
        has_turn, started = self._turn_left_s > 0, time.monotonic()
        if urgent and not has_turn:
            results = self._pass(urgent, None)
            self._waited_s += time.monotonic() - started
            return results
        try:
            results = self._pass(others, None if has_turn else chat_arrived)
        except Preempted:
            self._waited_s += time.monotonic() - started
            return []
        self._waited_s = 0.0
        self._turn_left_s -= time.monotonic() - started
        return results

    @torch.inference_mode()
    def _pass(self, jobs: Sequence[Job], interrupt: threading.Event | None) -> list[Result]:
        results: list[Result] = []
        batch: list[tuple[Job, Segment]] = []
        budget = self._limits.prompt_tokens
        for job in [job for job in jobs if not job.in_prompt] + self._prompts_in_order(jobs):
            if job.in_prompt and not (budget and self._has_room(job, jobs)):
                continue
            try:
                segment = self._next_segment(job, budget if job.in_prompt else 1)
            except _FAILURES as error:
                results.append((job, _failure(error)))
            else:
                batch.append((job, segment))
                budget -= len(segment.ids) if job.in_prompt else 0
        batch.sort(key=lambda pair: id(pair[0].adapter))
        return results + self._run(batch, interrupt) if batch else results

    def _prompts_in_order(self, jobs: Sequence[Job]) -> list[Job]:
        """Alternate shortest first and oldest first, so a long prompt neither blocks others nor starves."""
        waiting = [job for job in jobs if job.in_prompt]
        self._oldest_first = not self._oldest_first
        return waiting if self._oldest_first else sorted(waiting, key=self._tokens_left)

    def _tokens_left(self, job: Job) -> int:
        known = 0 if job.scores_prompt else self.cache.known(job.blocks, job.ids)
        return len(job.ids) - max(job.filled, known)

    def _has_room(self, job: Job, jobs: Sequence[Job]) -> bool:
        is_probe = len(job.ids) + job.request.max_tokens <= BLOCK  # a full engine must still answer probes
        if job.kv is not None or is_probe:
            return True
        running = [other.kv.nbytes for other in jobs if other.kv is not None]
        needed = len(job.ids) * self._model.bytes_per_token
        room = self._limits.running_bytes // (1 if job.is_urgent else 3)
        return not running or (len(running) < self._limits.sequences and sum(running) + needed <= room)

    def _next_segment(self, job: Job, tokens: int) -> Segment:
        if job.kv is None or job.kv.shape[3] < len(job.ids):
            to_come = job.request.max_tokens - job.reply_length
            grown = self._model.new_kv(len(job.ids) + min(to_come, _SPARE_TOKENS))
            if job.kv is not None:
                grown[:, :, :, : job.filled] = job.kv[:, :, :, : job.filled]
            job.kv = grown
        if job.in_prompt and not job.scores_prompt:
            # Before every chunk, since another request may have got further with the same prefix.
            filled = self.cache.fill(job.blocks, job.ids, job.kv, job.filled)
            job.reused += filled - job.filled
            job.filled = filled
        ids = job.ids[job.filled : job.filled + tokens]
        return Segment(ids, job.filled, job.kv, job.adapter, job.outputs(len(ids)))

    def _run(
        self, batch: list[tuple[Job, Segment]], interrupt: threading.Event | None = None
    ) -> list[Result]:
        try:
            outputs = self._model.logprobs([segment for _, segment in batch], interrupt)
        except _FAILURES as error:
            if len(batch) == 1:
                return [(batch[0][0], _failure(error))]
            return [result for pair in batch for result in self._run([pair])]  # only the culprit fails
        results: list[Result] = []
        for (job, segment), logprobs in zip(batch, outputs, strict=True):
            try:
                if token := job.advance(len(segment.ids), logprobs):
                    results.append((job, token))
                if job.filled // BLOCK > segment.start // BLOCK or segment.start == job.reused:
                    self.cache.keep(job.blocks, job.ids, segment.kv, job.filled)
            except EngineError as error:
                results.append((job, error))
            except _FAILURES as error:
                results.append((job, _failure(error)))
        return results


def _failure(error: Exception) -> EngineError:
    log.error("A request failed in the model.", exc_info=error)
    return EngineError(f"The model failed on this request ({type(error).__name__}).")
