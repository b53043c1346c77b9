"""Earlier hints. A teacher who sees only the latest would undo what those taught."""

from dataclasses import replace

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.records import JudgedTurn, Sample, Source
from openclaw.store import Store
from openclaw.training.methods import dispatch
from openclaw.training.teacher import hinted_prompt

_SEARCHED = 32
"""How many of the latest corrections are read, in search of different hints."""


def earlier_hints(store: Store, version: str, config: Config) -> list[str]:
    """What the person said to teach `version`, latest first. A rollback or `forget` takes a hint away."""
    if config.train.method != "distill" or not config.train.earlier_hints:
        return []
    corrections = store.shards.load(store.versions.corrections(version, _SEARCHED))
    hints = (
        hint for one in corrections if _is_personal(one) for hint in dispatch("distill", one.verdict).hints
    )
    return list(dict.fromkeys(hints))[: config.train.earlier_hints]


def reminded(sample: Sample, judged: JudgedTurn, hints: list[str], codec: Codec, config: Config) -> Sample:
    """The sample with a further teacher for each of `hints`, if it has one of its own."""
    if not sample.teacher_prompts:
        return sample
    prompts = (hinted_prompt(codec, judged.turn, hint, config.teacher) for hint in hints)
    room = config.train.max_tokens - len(sample.response_ids)
    kept = (prompt for prompt in prompts if len(prompt) <= room and prompt not in sample.teacher_prompts)
    return replace(sample, earlier_prompts=tuple(kept))


def _is_personal(judged: JudgedTurn) -> bool:
    """What a tool's result shows is about one task, and is no standing wish."""
    by_person = judged.next_state is not None and judged.next_state.role == "user"
    return by_person or judged.verdict.source is Source.FEEDBACK
