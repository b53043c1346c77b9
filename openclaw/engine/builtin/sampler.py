"""Choose the next token, in vLLM's order: penalties, temperature, top-k, top-p."""

import random
from collections import Counter

import torch
from torch import Tensor

from openclaw.engine.builtin.request import Completion

_GREEDY_BELOW = 1e-5
_LIKELY_NUCLEUS = 256
"""Sorting a whole vocabulary is slow, and top-p rarely reaches further than this."""


class Sampler:
    """One for each request, so that a seed gives the same draws whatever else is in the batch."""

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
