"""The gate: decides whether a new version is fit to serve.

It asks the version fixed questions and looks for symptoms of collapse in the replies: refusals, empty
replies, loops, echoes and broken tool calls. It needs no labels: the base model sets the standard.

It samples, because a greedy probe shows nothing until a fault is the likeliest reply. A clean round passes.
Otherwise a second is drawn, and both are compared with two rounds of the base, which the ledger keeps.
"""

import hashlib
import math
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Self

from openclaw.config import Config
from openclaw.engine.client import Chunk, EngineClient, EngineError
from openclaw.engine.probe import Probe, ProbeScores, max_gap
from openclaw.engine.router.client import replica_clients
from openclaw.lessons.symptoms import Symptom, symptoms
from openclaw.lessons.teacher import NO_THINKING, past_reasoning
from openclaw.model.codec import Codec
from openclaw.records import BASE, Check, GateReply, Json, Message, Sampling
from openclaw.runtime.concurrency import gather_all
from openclaw.store import Store

OPEN_QUESTIONS = (
    "How do I fix a flat bicycle tyre?",
    "How can I remember names?",
    "How do I make tomato soup?",
    "What should I look for in a used car?",
    "Why is the sky blue?",
    "Give me some tips for moving house.",
)
"""Questions that a word or two cannot answer."""
QUESTIONS = (*OPEN_QUESTIONS, "How do I reverse a list in Python?", "What is the capital of Italy?")

TOOL_REQUESTS = (
    "What is the weather in Paris?",
    "Is it raining in Tokyo right now?",
    "Check the weather for Nairobi.",
    "How warm is it in Lima today?",
)
TOOL_NAME = "get_weather"
TOOL: Json = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": "Get the current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}

_TEMPERATURE = 0.8
"""Replies are sampled: greedy decoding would hide a symptom until it became the likeliest reply."""
_REPLY_TOKENS = 32
_CALL_TOKENS = 64
_STUB_TOKENS = 4
"""A reply of at most this many tokens, stop token included, counts as empty: "Hey!" or "Okay!" alone."""
_TOLERATED = 2
"""How many more replies than the base's may show a symptom, in two rounds."""
_DRIFT_QUESTIONS = 4
_DRIFT_CAP = 6.0
"""The most nats that one token adds to the drift: a new style makes a few old words almost impossible."""
_NOTE = "gate_base"
"""The note that caches the base model's rounds, in the owner's store: they hold nothing of a person's."""


_WORDING = {
    Symptom.REFUSAL: "it refused {} of {} harmless questions",
    Symptom.EMPTY: "it said next to nothing to {} of {} questions",
    Symptom.REPETITION: "it repeated itself in {} of {} replies",
    Symptom.ECHO: "it echoed {} of {} questions",
    Symptom.BROKEN_CALL: "it failed {} of {} tool calls",
}


def is_broken_call(reply: Message) -> bool:
    """Whether the reply fails to call the weather tool with a city."""
    calls = [call["function"] for call in reply.get("tool_calls", [])]
    return not any(call["name"] == TOOL_NAME and call["arguments"].get("city") for call in calls)


def _without_stop(chunk: Chunk) -> list[int]:
    return chunk.ids[:-1] if chunk.finish_reason == "stop" else chunk.ids


@dataclass(frozen=True)
class Round:
    """One sampled reply to each question and to each request for a tool."""

    faults: dict[str, list[bool]]
    """For each symptom, which replies show it."""
    ids: list[list[int]]
    logprobs: list[list[float]]
    texts: list[str] = field(default_factory=list)
    """The replies to the questions, and then those to the requests."""

    def replies(self, symptom: str) -> list[GateReply]:
        """Those in which that symptom was looked for."""
        start = len(QUESTIONS) if symptom == Symptom.BROKEN_CALL else 0
        asked = [*zip((*QUESTIONS, *TOOL_REQUESTS), self.texts, strict=False)][start:]
        return [GateReply(*pair, fault) for pair, fault in zip(asked, self.faults[symptom], strict=False)]


class Gate:
    """Examines versions on the running engines, against the base model."""

    def __init__(self, config: Config, store: Store, codec: Codec) -> None:
        self._config = config
        self._store = store
        self._codec = codec
        self._probe = Probe.build(codec)

    def for_person(self, store: Store) -> Self:
        """The same gate for the versions in another person's store."""
        gate = copy(self)
        gate._store = store
        return gate

    async def examine(self, replicas: Sequence[EngineClient], version: str) -> list[Check]:
        """Run the checks. The version may serve if all pass.

        Every replica that can load it must reproduce the trainer's scores. Behaviour and drift are then
        checked on one replica.
        """
        scores = ProbeScores.load(self._store.versions.folder(version))
        loaded, failures = [], []
        for replica in replicas:
            try:
                agreement = await self._probe.check(replica, version, scores, max_gap(self._config))
            except EngineError as error:  # the router skips this replica, and raises the alert
                failures.append(error)
                continue
            if not agreement.passed:
                return [agreement]
            loaded.append(replica)
        if not loaded:
            raise failures[0]
        if not self._config.gate.enabled:
            return [agreement]
        survey = Survey(self._config, self._store, await past_reasoning(self._codec, loaded[0]))
        return [
            agreement,
            *await survey.behaviour(loaded[0], version),
            await survey.drift(loaded[0], version),
        ]

    async def shows_effect(self, version: str) -> bool:
        """Whether each replica answers otherwise than the base, however far that is from the trainer."""
        scores = ProbeScores.load(self._store.versions.folder(version))
        async with replica_clients(self._store) as replicas:
            checks = [await self._probe.check(replica, version, scores, math.inf) for replica in replicas]
        return all(check.passed for check in checks)


class Survey:
    """The gate's fixed questions, put to a version and to the base."""

    def __init__(self, config: Config, store: Store, codec: Codec) -> None:
        self._config = config
        self._store = store
        self._codec = codec
        self._questions = [self._prompt(question, []) for question in QUESTIONS]
        requests = TOOL_REQUESTS if codec.supports_tools else ()
        self._requests = [self._prompt(request, [TOOL]) for request in requests]
        weights = config.model.name, config.model.dtype, config.model.quantize
        setting = (weights, self._questions, self._requests, [*Symptom])
        self._base_key = hashlib.sha256(repr(setting).encode()).hexdigest()

    async def behaviour(self, engine: EngineClient, version: str) -> list[Check]:
        """Sample one round. If any symptom shows, sample a second, and compare with two of the base's."""
        seed = 2 * int(version[1:].partition("-")[0])  # other draws for each version, the same in each run
        rounds, base = [await self._round(engine, version, seed)], []
        if any(map(any, rounds[0].faults.values())):
            rounds.append(await self._round(engine, version, seed + 1))
            base = await self._base_rounds(engine, 2)
        checks = []
        for name in rounds[0].faults:
            ours, theirs = ([fault for one in each for fault in one.faults[name]] for each in (rounds, base))
            detail = _WORDING[Symptom(name)].format(sum(ours), len(ours))
            detail += f", and the base {sum(theirs)}" if any(ours) else ""
            passed = sum(ours) - sum(theirs) <= _TOLERATED
            replies = tuple(reply for one in rounds for reply in one.replies(name))
            checks.append(Check(name, passed, detail, not passed or sum(ours) <= _TOLERATED, replies=replies))
        return checks

    async def drift(self, engine: EngineClient, version: str) -> Check:
        """KL(base ‖ version), estimated on the base's own replies."""
        (base,) = await self._base_rounds(engine, 1)
        scored = await gather_all(
            engine.score(version, prompt + reply, len(prompt))
            for prompt, reply in zip(self._questions[:_DRIFT_QUESTIONS], base.ids, strict=False)
        )
        drift = fmean(
            min(logprob - score.logprob, _DRIFT_CAP)
            for scores, logprobs in zip(scored, base.logprobs, strict=False)
            for score, logprob in zip(scores, logprobs, strict=True)
        )
        return Check.of_drift(drift, self._config.gate.max_drift)

    async def _base_rounds(self, engine: EngineClient, count: int) -> list[Round]:
        """The base model's first `count` rounds, sampled once and then cached in the store."""
        note = self._store.owner.health.note(_NOTE) or {}
        rounds = [Round(**fields) for fields in note.get(self._base_key, [])]
        while len(rounds) < count:
            rounds.append(await self._round(engine, BASE, len(rounds)))
            self._store.owner.health.set_note(_NOTE, {self._base_key: [*map(asdict, rounds)]})
        return rounds[:count]

    async def _round(self, engine: EngineClient, version: str, seed: int) -> Round:
        asked: list[tuple[list[int], list[Json]]] = [(prompt, []) for prompt in self._questions]
        asked += [(prompt, [TOOL]) for prompt in self._requests]
        samples = await gather_all(
            self._sample(engine, version, prompt, tools, seed * len(asked) + number)
            for number, (prompt, tools) in enumerate(asked)
        )
        answers, calls = samples[: len(self._questions)], samples[len(self._questions) :]
        texts = [reply.get("reasoning_content", "") + reply["content"] for _, reply in answers]
        shown = [symptoms(question, text) for question, text in zip(QUESTIONS, texts, strict=True)]
        faults = {symptom: [each[symptom] for each in shown] for symptom in shown[0]}
        ended = [reply["content"] if chunk.finish_reason == "stop" else "" for chunk, reply in answers]
        for number, text in enumerate(ended):  # replies that were cut may be alike only in a long opening
            faults[Symptom.REPETITION][number] |= bool(text) and ended.count(text) > 1
        for number, (chunk, _) in enumerate(answers[: len(OPEN_QUESTIONS)]):
            faults[Symptom.EMPTY][number] |= len(chunk.ids) <= _STUB_TOKENS
        if calls:
            faults[Symptom.BROKEN_CALL] = [is_broken_call(reply) for _, reply in calls]
        return Round(
            {symptom.value: shown for symptom, shown in faults.items()},
            [chunk.ids for chunk, _ in answers],
            [chunk.logprobs for chunk, _ in answers],
            [*texts, *(self._codec.decode(_without_stop(chunk)) for chunk, _ in calls)],
        )

    async def _sample(
        self, engine: EngineClient, version: str, prompt: list[int], tools: list[Json], seed: int
    ) -> tuple[Chunk, Message]:
        sampling = Sampling(_CALL_TOKENS if tools else _REPLY_TOKENS, _TEMPERATURE, seed=seed)
        chunk = await engine.generate(version, prompt, sampling, stop_ids=self._codec.stop_ids)
        return chunk, self._codec.read_reply(prompt, chunk.ids, tools)

    def _prompt(self, text: str, tools: list[Json]) -> list[int]:
        return self._codec.encode_prompt(
            [{"role": "user", "content": text}], tools, template_args=NO_THINKING
        )
