"""One request in the built-in engine: its tokens so far, how the next is chosen, and when it ends."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from openclaw.engine.builtin.adapters import Adapter
from openclaw.engine.builtin.prefixes import Chain
from openclaw.engine.builtin.request import Completion
from openclaw.engine.protocol import EngineError
from openclaw.records import FinishReason

_FLOOR = -9999.0
"""What vLLM reports for a token that cannot occur."""

_GREEDY_BELOW = 1e-5
_LIKELY_NUCLEUS = 256
"""Sorting a whole vocabulary is slow, and top-p rarely reaches further than this."""


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    logprobs: dict[int, float]
    """Its own, and those of the other tokens that were asked for. Before temperature and penalties."""
    finish_reason: FinishReason | None


class Job:
    def __init__(
        self,
        request: Completion,
        adapter: Adapter | None,
        end_ids: Collection[int],
        decode: Callable[[Sequence[int]], str],
    ) -> None:
        self.request = request
        self.adapter = adapter
        self.ids = list(request.prompt)
        """The prompt, then the reply so far."""
        self.kv: Tensor | None = None
        self.filled = 0
        """Positions of `kv` that hold their keys and values."""
        self.reused = 0
        """Those that came from the prefix cache."""
        self.chain = Chain(adapter, is_question=bool(request.logprob_token_ids))
        self.prompt_logprobs: list[dict[int, float]] = []
        """For the second token of the prompt onwards, if they were asked for."""
        self.results: asyncio.Queue[Token | EngineError] = asyncio.Queue()
        self.ended = False
        self._sampler = Sampler(request)
        self._stop_ids = {*request.stop_token_ids, *(() if request.ignore_eos else end_ids)}
        self._decode = decode

    @property
    def scores_prompt(self) -> bool:
        return self.request.prompt_logprobs is not None and self.in_prompt

    @property
    def in_prompt(self) -> bool:
        return self.filled < len(self.request.prompt)

    @property
    def reply_length(self) -> int:
        return len(self.ids) - len(self.request.prompt)

    def outputs(self, tokens: int) -> int:
        """How many positions need logits when the next `tokens` are computed."""
        return tokens if self.scores_prompt else int(self.filled + tokens == len(self.ids))

    def advance(self, tokens: int, logprobs: Tensor) -> Token | None:
        """Take the result of computing `tokens` more positions. Past the prompt, that yields a token."""
        if self.scores_prompt:
            following = self.ids[self.filled + 1 : self.filled + 1 + tokens]
            for id_, row in zip(following, logprobs, strict=False):
                self.prompt_logprobs.append(_report(row, [id_], self.request.prompt_logprobs))
        self.filled += tokens
        if self.filled < len(self.ids):
            return None
        row = logprobs[-1]
        if not math.isfinite(row.max()):
            raise EngineError("The model's output is not finite.")
        id_ = self._sampler.choose(row)
        self.ids.append(id_)
        chosen = self.request.logprob_token_ids
        report = _report(row, [id_, *chosen], None if chosen else self.request.logprobs)
        return Token(id_, report, self._finish_reason())

    def _finish_reason(self) -> FinishReason | None:
        if self.ids[-1] in self._stop_ids or self._wrote_stop_string():
            return "stop"
        return "length" if self.reply_length >= self.request.max_tokens else None

    def _wrote_stop_string(self) -> bool:
        if not self.request.stop:
            return False
        reach = 1 + max(len(stop.encode()) for stop in self.request.stop)  # a token is at least a byte
        tail = self._decode(self.ids[-min(reach, self.reply_length) :])
        return any(stop in tail for stop in self.request.stop)


def _report(row: Tensor, ids: list[int], top_k: int | None) -> dict[int, float]:
    if top_k:
        ids = [*ids, *row.topk(min(top_k, len(row))).indices.tolist()]
    return dict(zip(ids, row[ids].clamp(min=_FLOOR).tolist(), strict=True))


class Sampler:
    """Chooses the next token, in vLLM's order: penalties, temperature, top-k, top-p.

    There is one for each request, so that a seed gives the same draws whatever else is in the batch.
    """

    def __init__(self, request: Completion) -> None:
        self._request = request
        self._random = random.Random(request.seed)
        self._counts: Counter[int] = Counter()

    def choose(self, logprobs: Tensor) -> int:
        scores = self._penalised(logprobs)
        token = int(scores.argmax()) if self._request.temperature < _GREEDY_BELOW else self._draw(scores)
        self._counts[token] += 1
        return token

    def _penalised(self, logprobs: Tensor) -> Tensor:
        presence, frequency = self._request.presence_penalty, self._request.frequency_penalty
        if not self._counts or not (presence or frequency):
            return logprobs
        penalties = torch.tensor([presence + frequency * count for count in self._counts.values()])
        return logprobs.index_add(0, torch.tensor(list(self._counts)), penalties, alpha=-1)

    def _draw(self, scores: Tensor) -> int:
        top_k, top_p = self._request.top_k, self._request.top_p
        probs = (scores / self._request.temperature).softmax(-1)
        if not 0 < top_k < len(probs):
            if top_p == 1:
                return self._pick(probs)
            head, ids = probs.topk(min(_LIKELY_NUCLEUS, len(probs)))
            if head.sum() < top_p:
                head, ids = probs.sort(descending=True)
        else:
            head, ids = probs.topk(top_k)
            head /= head.sum()
        nucleus = int((head.cumsum(0) < top_p).sum()) + 1
        return int(ids[self._pick(head[:nucleus])])

    def _pick(self, weights: Tensor) -> int:
        totals = weights.cumsum(0, dtype=torch.float64)
        return int(torch.searchsorted(totals, (1 - self._random.random()) * totals[-1]))
