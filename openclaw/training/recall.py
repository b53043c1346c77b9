"""Earlier hints. A teacher who sees only the latest would undo what those taught."""

from dataclasses import replace

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.records import JudgedTurn, Sample
from openclaw.store import Store
from openclaw.training.methods import dispatch
from openclaw.training.teacher import hinted_prompt

_SEARCHED = 32
"""How many of the latest corrections are read, in search of different hints."""


def earlier_hints(store: Store, version: str, config: Config) -> dict[str, JudgedTurn]:
    """What the person said to teach `version`, latest first. A rollback or `forget` takes a hint away."""
    if config.train.method != "distill" or not config.train.earlier_hints:
        return {}
    advised = store.versions.hinted_turns(version, _SEARCHED)
    sources: dict[str, JudgedTurn] = {}
    for judged in advised:
        for hint in dispatch("distill", judged.verdict).hints:
            sources.setdefault(hint, judged)
    return dict(list(sources.items())[: config.train.earlier_hints])


def reminded(sample: Sample, judged: JudgedTurn, hints: list[str], codec: Codec, config: Config) -> Sample:
    """The sample with the prompts for each of `hints`, if it has a hint of its own."""
    if not (said := list(dispatch("distill", judged.verdict).hints)):
        return sample
    pairs = []
    for hint in (hint for hint in hints if hint != said[-1]):
        said.insert(0, hint)
        alone, followed = (
            hinted_prompt(codec, judged.turn, text, config.teacher) for text in (hint, " ".join(said))
        )
        if len(followed) + len(sample.response_ids) > config.train.max_tokens:
            break
        pairs.append((alone, followed))
    return replace(sample, earlier_prompts=tuple(pairs))
