"""One request in the built-in engine: its body, its tokens so far, and the sampling of the next one."""

import asyncio
import math
import random
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError
from torch import Tensor

from openclaw.engine.builtin.grammar import Constraint
from openclaw.engine.builtin.lora import Adapter
from openclaw.engine.builtin.prefix_cache import BlockKeys, Pool
from openclaw.engine.protocol import EngineError, Priority
from openclaw.records import FinishReason, Json

MAX_LOGPROBS = 256
_FLOOR = -9999.0
"""What vLLM reports for a token that cannot occur."""

_GREEDY_BELOW = 1e-5
_LIKELY_NUCLEUS = 256
"""Sorting a whole vocabulary is slow, and top-p rarely reaches further than this."""


TokenId = Annotated[StrictInt, Field(ge=0)]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


class StructuredOutputs(BaseModel):
    """Of vLLM's kinds of constraint, the one that we send."""

    grammar: str = Field(min_length=1)


class Completion(BaseModel):
    """The body of `/v1/completions`, with vLLM's field names and bounds."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model: str
    prompt: list[TokenId] = Field(min_length=1)
    max_tokens: int = Field(16, ge=1)
    stream: bool = False
    temperature: float = Field(1.0, ge=0)
    top_p: float = Field(1.0, gt=0, le=1)
    top_k: int = Field(0, ge=-1)
    presence_penalty: float = Field(0.0, ge=-2, le=2)
    frequency_penalty: float = Field(0.0, ge=-2, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_as_list)] = []
    stop_token_ids: Annotated[list[TokenId], BeforeValidator(_as_list)] = []
    ignore_eos: bool = False
    logprobs: int | None = Field(None, ge=0, le=MAX_LOGPROBS)
    logprob_token_ids: Annotated[list[TokenId], BeforeValidator(_as_list)] = []
    prompt_logprobs: int | None = Field(None, ge=0, le=MAX_LOGPROBS)
    structured_outputs: StructuredOutputs | None = None
    cache_salt: str | None = Field(None, min_length=1, max_length=128)
    """Only requests with the same salt share cached prefixes."""
    priority: Priority = Priority.CHAT
    # Not implemented. They are declared so that any other value is refused instead of ignored.
    n: Literal[1] = 1
    min_p: float = Field(0.0, ge=0, le=0)
    repetition_penalty: float = Field(1.0, ge=1, le=1)


class AdapterName(BaseModel):
    """The body of `/v1/unload_lora_adapter`."""

    lora_name: str = Field(min_length=1)


class AdapterSource(AdapterName):
    """The body of `/v1/load_lora_adapter`."""

    lora_path: str = Field(min_length=1)


class WeightsPath(BaseModel):
    weights_path: str = Field(min_length=1)


class Reload(BaseModel):
    """The body of `/collective_rpc`, for the one method that we call."""

    method: Literal["reload_weights"]
    kwargs: WeightsPath


class WeightsLabel(BaseModel):
    """The body of `/update_weight_version`."""

    new_version: str


_Body = TypeVar("_Body", bound=BaseModel)


def parse(kind: type[_Body], body: Json) -> _Body:
    """Validate a request body, or raise a 400 that names the first bad field."""
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise EngineError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}", status=400) from error


@dataclass(frozen=True, slots=True)
class Token:
    """One sampled token."""

    id: int
    logprobs: dict[int, float]
    """By id, for this token and any others requested, before any grammar, temperature and penalties."""
    finish_reason: FinishReason | None


class Job:
    """A request in progress: its token ids, its KV cache, and the queue that its results go to."""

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
        """How many positions of `kv` hold their keys and values."""
        self.reused = 0
        """How many of those came from the prefix cache."""
        self.blocks = BlockKeys(adapter, request.cache_salt or "", _pool_of(request))
        self.prompt_logprobs: list[dict[int, float]] = []
        """For the second token of the prompt onwards, if they were asked for."""
        self.results: asyncio.Queue[Token | EngineError] = asyncio.Queue()
        self.ended = False
        self.constraint: Constraint | None = None
        self._sampler = Sampler(request)
        self._stop_ids = {*request.stop_token_ids, *(() if request.ignore_eos else end_ids)}
        self._decode = decode

    @property
    def is_urgent(self) -> bool:
        return self.request.priority is Priority.CHAT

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
        """Record a forward pass over `tokens` more positions. Once the prompt is done, sample a token."""
        if self.scores_prompt:
            following = self.ids[self.filled + 1 : self.filled + 1 + tokens]
            for id_, row in zip(following, logprobs, strict=False):
                self.prompt_logprobs.append(_pick_logprobs(row, [id_], self.request.prompt_logprobs))
        self.filled += tokens
        if self.filled < len(self.ids):
            return None
        row = logprobs[-1]
        if not math.isfinite(row.max()):
            raise EngineError("The model's output is not finite.")
        id_ = self._sampler.choose(self.constraint.masked(row) if self.constraint else row)
        if self.constraint:
            self.constraint.advance(id_)
        self.ids.append(id_)
        chosen = self.request.logprob_token_ids
        report = _pick_logprobs(row, [id_, *chosen], None if chosen else self.request.logprobs)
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


def _pool_of(request: Completion) -> Pool:
    if request.logprob_token_ids:  # only the label judge asks for them
        return Pool.JUDGE
    return Pool[request.priority.name]


def _pick_logprobs(row: Tensor, ids: list[int], top_k: int | None) -> dict[int, float]:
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
