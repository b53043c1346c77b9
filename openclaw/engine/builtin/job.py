"""One request on its way through the model."""

import asyncio
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from torch import Tensor

from openclaw.engine.builtin.adapters import Adapter
from openclaw.engine.builtin.prefixes import Chain
from openclaw.engine.builtin.request import Completion
from openclaw.engine.builtin.sampler import Sampler
from openclaw.engine.protocol import EngineError
from openclaw.records import FinishReason

_FLOOR = -9999.0
"""What vLLM reports for a token that cannot occur."""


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
