"""A batch, and how a judged turn becomes one of its samples. Nothing here needs torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from openclaw.config import Config
from openclaw.config.train import TeacherConfig
from openclaw.lessons.notes import with_notes
from openclaw.records import Exclusion, JudgedTurn, Lesson, Message, Sample, Source, Turn
from openclaw.text.secrets import has_secret, redact

if TYPE_CHECKING:
    from openclaw.model.codec import Codec

# A hint is often a complaint about a reply that the teacher has not seen. Unframed, it draws an apology.
_AFTER_REQUEST = "Write a helpful answer that follows this instruction: {}"
_AFTER_SYSTEM = "In every answer, do what this feedback from the user asks: {}"
_SYSTEM = "You are a helpful assistant."
_SHORT_PROMPT = 2048
"""Above this many tokens the hint goes late in the prompt, so that a batch's teachers share a prefix."""


@dataclass(frozen=True)
class Signal:
    """The part of a verdict that a method trains on. It is false if it has neither a reward nor a hint."""

    reward: float = 0.0
    hints: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.reward or self.hints)


@dataclass
class Batch:
    """The turns of one step, and a sample for each."""

    turns: list[JudgedTurn] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    def add(self, judged: JudgedTurn, sample: Sample) -> None:
        self.turns.append(judged)
        self.samples.append(sample)


def to_sample(
    judged: JudgedTurn, signal: Signal, notes: Sequence[Lesson], codec: Codec, config: Config, staleness: int
) -> Sample | Exclusion:
    """Convert a turn to the sample that a backend takes, or return why it cannot be trained on.

    `notes` are the lessons that its prompt showed.
    """
    turn = judged.turn
    if has_secret(turn.raw_reply):
        return Exclusion.SECRET
    if not signal:
        return Exclusion.NO_SIGNAL
    if len(turn.prompt_ids) + len(turn.response_ids) > config.train.max_tokens:
        return Exclusion.TOO_LONG
    teacher_prompts = tuple(hinted_prompt(codec, turn, hint, config.teacher, notes) for hint in signal.hints)
    if any(len(prompt) + len(turn.response_ids) > teacher_limit(config) for prompt in teacher_prompts):
        return Exclusion.TOO_LONG
    return Sample(
        turn.turn_id,
        turn.prompt_ids,
        turn.response_ids,
        turn.response_logprobs,
        signal.reward,
        teacher_prompts,
        staleness=staleness,
    )


def is_stale(judged: JudgedTurn, staleness: int, limit: int) -> bool:
    """Whether the turn was sampled too many versions ago. One that the user rated or corrected never is."""
    typed = judged.next_state is not None and judged.next_state.role == "user"
    from_the_person = judged.verdict.source is Source.FEEDBACK or (typed and bool(judged.verdict.hints))
    return staleness > limit and not from_the_person


def hinted_prompt(
    codec: Codec, turn: Turn, hint: str, config: TeacherConfig, notes: Sequence[Lesson] = ()
) -> list[int]:
    """The teacher's prompt: the turn's own, notes included, so that it differs by the hint alone."""
    messages, hint = with_notes(turn.messages, turn.request_index, notes), redact(hint)
    place = config.hint_in
    if place == "system" or (place == "auto" and len(turn.prompt_ids) <= _SHORT_PROMPT):
        if messages[0]["role"] == "system":
            messages[0] = _extended(messages[0], _AFTER_SYSTEM.format(hint))
        else:
            messages.insert(0, {"role": "system", "content": f"{_SYSTEM} {_AFTER_SYSTEM.format(hint)}"})
    elif turn.request_index is None:
        messages.append({"role": "user", "content": _AFTER_REQUEST.format(hint)})
    else:
        messages[turn.request_index] = _extended(messages[turn.request_index], _AFTER_REQUEST.format(hint))
    return codec.encode_prompt(messages, turn.tools, template_args=turn.template_args)


def teacher_limit(config: Config) -> int:
    """The most tokens of prompt and reply that the teacher reads."""
    return config.teacher.max_tokens if config.teacher.served else config.train.max_tokens


def _extended(message: Message, text: str) -> Message:
    return {**message, "content": f"{message['content']}\n\n{text}"}
