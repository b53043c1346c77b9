"""Structured output in the built-in engine: llguidance says which tokens may come next."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from llguidance import LLMatcher, LLTokenizer
from torch import Tensor

from openclaw.engine.protocol import EngineError


class Constraint:
    """Where one reply stands in its grammar."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    def masked(self, scores: Tensor) -> Tensor:
        """`scores`, with minus infinity for each token that the grammar does not allow next."""
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            problem = self._matcher.get_error().partition("\n")[0][:300]
            raise EngineError(f"The grammar cannot be enforced: {problem}", status=400)
        allowed = torch.from_numpy(np.unpackbits(bits, count=len(scores), bitorder="little"))
        return scores.masked_fill(allowed.to(scores.device) == 0, -math.inf)

    def advance(self, token: int) -> None:
        self._matcher.consume_token(token)


class Grammars:
    """Compiles Lark grammars for one model. Its tokenizer is indexed at the first, which takes a second."""

    def __init__(self, tokenizer_file: Path, end_ids: Sequence[int]) -> None:
        self._tokenizer_file = tokenizer_file
        self._end_ids = list(end_ids)

    def compile(self, grammar: str) -> Constraint:
        """It blocks. A faulty grammar is reported by the constraint, at the first token."""
        return Constraint(LLMatcher(self._tokenizer, LLMatcher.grammar_from_lark(grammar), log_level=0))

    @cached_property
    def _tokenizer(self) -> LLTokenizer:
        return LLTokenizer(self._tokenizer_file.read_text(encoding="utf-8-sig"), eos_token=self._end_ids)
