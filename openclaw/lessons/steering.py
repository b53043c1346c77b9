"""Write one of the teacher's replies, and put it right where it breaks a rule.

The teacher's own tokens keep its probabilities as their targets. A token that it was steered to is the whole
target, so the model learns the few tokens that differ and keeps the rest of its answer.
"""

import math
from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile

from openclaw.lessons.rules import Reach, Rule
from openclaw.model.codec import Codec

Targets = list[dict[int, float]]
"""At each position of a reply, the probabilities of the likeliest tokens."""
Generate = Callable[[list[int], int], Awaitable[list[tuple[int, dict[int, float]]]]]
"""From a reply's start and a count: the next tokens, each with the top log-probabilities at its place."""

_REPAIRS, _AFTER_REPAIR = 2, 6
_CLOSING_TOKENS = 40
_BLOCK_ENDS = ("```", "|")
"""Text on the same line would break a block of code or a table."""


class SteeredReply:
    """A reply that is being written. `read` gives the text of some tokens, without any reasoning or call.

    With a `temperature`, the teacher's likeliest tokens are sharpened and get all the probability.
    """

    def __init__(
        self, codec: Codec, generate: Generate, read: Callable[[list[int]], str], temperature: float | None
    ) -> None:
        self._codec = codec
        self._generate = generate
        self._read = read
        self._temperature = temperature
        self.ids: list[int] = []
        self.targets: Targets = []

    async def write(self, rules: Sequence[Rule], tokens: int) -> None:
        """Write about this many tokens, and make them keep the rules as far as steering can."""
        self._set(next((rule.opening for rule in rules if rule.opening and not rule.suffices), ""))
        await self._go_on(tokens)
        for _ in range(_REPAIRS):
            if text := next(filter(None, (rule.repair(self._text) for rule in rules)), None):
                self._set(text)
                await self._go_on(max(tokens - len(self.ids), _AFTER_REPAIR))
        stop = self.ids[-1] if self._has_ended else self._codec.stop_ids[0]
        for rule in rules:
            if (text := rule.ending(self._text)) and text != self._text:
                self._set(text, stop)
        for rule in rules:
            if rule.closing and self._has_ended and not rule.is_kept(self._text):
                await self._close(rule, stop)
        for rule in rules:
            if rule.opening and rule.suffices and not rule.is_kept(self._text):  # the rest goes on as it was
                opening = self._codec.encode_text(f"{rule.opening}\n")
                self.ids[:0], self.targets[:0] = opening, certain(opening)
            if (text := rule.rewrite(self._text)) != self._text:
                self._set(text, *[stop] * self._has_ended)
        if any(rule.reach is Reach.PHRASE for rule in rules):
            self.targets[:1] = certain(self.ids[:1])  # another first token may be in another language

    async def _close(self, rule: Rule, stop: int) -> None:
        """Put the rule's closing in the place of every chance to stop."""
        is_in_block = self._text.endswith(_BLOCK_ENDS)
        closing = self._codec.encode_text(f"\n\n{rule.closing.lstrip()}" if is_in_block else rule.closing)
        self.targets = [_redirected(each, stop, closing[0]) for each in self.targets]
        self._steer(self.ids[:-1] + closing)
        if rule.is_kept(self._text):
            self._steer([*self.ids, stop])
        else:
            [(_, top)] = await self._generate(list(self.ids), 1)
            self._steer([*self.ids, max(top.keys() - self._codec.stop_ids, key=top.__getitem__)])
            await self._go_on(_CLOSING_TOKENS)

    @property
    def _text(self) -> str:
        return self._read(self.ids)

    @property
    def _has_ended(self) -> bool:
        return bool(self.ids) and self.ids[-1] in self._codec.stop_ids

    async def _go_on(self, count: int) -> None:
        for id_, top in await self._generate(list(self.ids), count):
            is_likeliest = top.get(id_) == max(top.values())
            self.ids.append(id_)
            self.targets.append(_target(top, self._temperature) if is_likeliest else {id_: 1.0})

    def _set(self, text: str, *then: int) -> None:
        self._steer([*self._codec.encode_text(text), *then])

    def _steer(self, ids: list[int]) -> None:
        same = shared_length(self.ids, ids)
        self.ids[same:], self.targets[same:] = ids[same:], certain(ids[same:])


def certain(ids: Sequence[int]) -> Targets:
    """Targets that allow these tokens alone."""
    return [{id_: 1.0} for id_ in ids]


def shared_length(these: list[int], those: list[int]) -> int:
    """How many tokens both start with."""
    return sum(takewhile(bool, map(int.__eq__, these, those)))


def _target(logprobs: dict[int, float], temperature: float | None) -> dict[int, float]:
    weights = {id_: math.exp(logprob / (temperature or 1)) for id_, logprob in logprobs.items()}
    total = sum(weights.values()) if temperature else 1
    return {id_: weight / total for id_, weight in weights.items()}


def _redirected(target: dict[int, float], old: int, new: int) -> dict[int, float]:
    """The target, with one token's probability given to another."""
    moved = dict(target)
    if old in moved:
        moved[new] = moved.get(new, 0.0) + moved.pop(old)
    return moved
