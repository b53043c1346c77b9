"""From ready turns to the samples of a step, or to the reason why a turn cannot be one."""

from dataclasses import dataclass, field

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.records import Exclusion, JudgedTurn, Sample, Source
from openclaw.redact import has_secret
from openclaw.store import Store
from openclaw.training.methods import dispatch
from openclaw.training.recall import earlier_hints, reminded
from openclaw.training.teacher import hinted_prompt, teacher_limit


@dataclass(frozen=True)
class Batch:
    turns: list[JudgedTurn] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    recalled: list[JudgedTurn] = field(default_factory=list)
    """Turns of earlier steps whose hints the samples hold too."""


def next_batch(store: Store, codec: Codec, config: Config, version: str) -> Batch | None:
    """The batch that is due for training `version`, if any. Turns that cannot be in one are excluded."""
    train = config.train
    while store.turns.batch_due(train.full_batch, train.quiet_s, train.eager):
        batch, ready = Batch(), store.turns.ready(train.full_batch)
        for judged in ready:
            sample = to_sample(judged, codec, config, _staleness(store, judged.turn.policy_version, version))
            if isinstance(sample, Exclusion):
                store.turns.exclude([judged], sample)
            else:
                batch.turns.append(judged)
                batch.samples.append(sample)
        if ready and batch.turns == ready:
            hints = earlier_hints(store, version, config)
            pairs = zip(batch.samples, ready, strict=True)
            samples = [reminded(sample, judged, list(hints), codec, config) for sample, judged in pairs]
            return Batch(ready, samples, list(hints.values()))
    return None


def to_sample(judged: JudgedTurn, codec: Codec, config: Config, staleness: int) -> Sample | Exclusion:
    turn = judged.turn
    if has_secret(turn.raw_reply):
        return Exclusion.SECRET
    signal = dispatch(config.train.method, judged.verdict)
    if not signal:
        return Exclusion.NO_SIGNAL
    if staleness > config.train.max_staleness and not _is_from_the_person(judged):
        return Exclusion.STALE
    if len(turn.prompt_ids) + len(turn.response_ids) > config.train.max_tokens:
        return Exclusion.TOO_LONG
    teacher_prompts = tuple(hinted_prompt(codec, turn, hint, config.teacher) for hint in signal.hints)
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


def _is_from_the_person(judged: JudgedTurn) -> bool:
    """A rating of theirs, or a correction that they typed."""
    typed = judged.next_state is not None and judged.next_state.role == "user"
    return judged.verdict.source is Source.FEEDBACK or (typed and bool(judged.verdict.hints))


def _staleness(store: Store, sampler: str, trained: str) -> int:
    """0 only for the very version being trained, whose log-probabilities the trainer must reproduce."""
    if sampler == trained:
        return 0
    return max(1, abs(store.versions.depth(trained) - store.versions.depth(sampler)))
