"""The vocabulary that the stages share."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NotRequired, TypedDict

WeightsKind = Literal["lora", "full"]
"""What a version is: an adapter for the base model, or a whole checkpoint."""

BASE = "base"
"""The name of the model as it came, among its versions."""
OWNER_NAME = "default"
"""The person who runs the server."""
STRUCTURED_MARK = "structured_output"
"""In a turn's `template_args`, which its shard keeps: a grammar constrained the reply."""

Json = dict[str, Any]
NextRole = Literal["user", "tool"]
FinishReason = Literal["stop", "length"]


class FunctionCall(TypedDict):
    name: str
    arguments: Json


class ToolCall(TypedDict):
    id: str
    type: Literal["function"]
    function: FunctionCall


class Message(TypedDict):
    """A message in the form that chat templates take, whichever API carried it."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]


class TurnState(StrEnum):
    """Where a captured turn is. The status adds up the first three as `waiting`."""

    OPEN = "open"
    """Waits for a next state."""
    JUDGING = "judging"
    """Has a next state and waits for a verdict."""
    SEALING = "sealing"
    """Has a verdict and waits to be written to a shard."""
    READY = "ready"
    TRAINED = "trained"
    EXCLUDED = "excluded"


class Exclusion(StrEnum):
    """Why a captured turn is not trained on. It stays in its shard."""

    UNJUDGED = "unjudged"
    """Its session ended or expired with no next state."""
    NO_SIGNAL = "no_signal"
    """The verdict holds nothing that the method can learn from."""
    NO_ROOM = "no_room"
    """The client thought its window full and asked for a single token."""
    STRUCTURED = "structured"
    """A grammar chose some of its tokens, for a response format or a forced tool."""
    SECRET = "secret"
    """Its reply holds what looks like a key or a password."""
    TOO_LONG = "too_long"
    """Longer than `train.max_tokens`. A prompt is never cut."""
    STALE = "stale"
    """Sampled more than `train.max_staleness` versions ago, and neither rated nor corrected."""
    NON_FINITE = "non_finite"
    """Its step gave a loss or gradient that is not finite."""
    REJECTED = "rejected"
    """The version that its step made failed the checks before promotion."""
    CORRUPT = "corrupt"
    """Its shard cannot be read."""
    RECOVERED = "recovered"
    """It was found in a shard after the ledger was lost, so nobody knows whether it had been taken back."""
    NOTE_FORGOTTEN = "note_forgotten"
    """Its prompt ids were erased, since they showed a lesson that has been forgotten."""
    OTHER_MODEL = "other_model"
    """It was sampled before a change of the base model."""
    WITHDRAWN = "withdrawn"
    """Its feedback was rolled back, rejected or recovered."""
    BACKGROUND = "background"
    """It turned out to be a client's background call, after it had been captured."""


class Drop(StrEnum):
    """Why a request left no turn."""

    SIDE_TURN = "side_turn"
    PREFILLED = "prefilled"
    """The client wrote the start of the reply, so no teacher could be shown the same prompt."""
    REFUSED = "refused"
    """It got an error before any generation, as a rule a 4xx."""
    ENGINE_ERROR = "engine_error"
    ABORTED = "aborted"
    """The engine ended the generation early."""
    DISCONNECTED = "disconnected"
    MISALIGNED = "misaligned"
    """The engine's ids and log-probabilities did not line up."""
    STORE_ERROR = "store_error"
    FORGOTTEN = "forgotten"
    """Its conversation was forgotten while the reply was being written."""


class Omission(StrEnum):
    """What a request held that the model was not shown."""

    TOOLS = "tools"
    """Those that are no function, or all if the model's template has no tools."""
    ATTACHMENTS = "attachments"
    """Images, files and the like, each of which became a placeholder."""


class Link(StrEnum):
    """How a turn's session was found."""

    EXPLICIT = "explicit"
    """`X-Session-Id` or `session_id`."""
    AFFINITY = "affinity"
    """A client's own session header."""
    CACHE_KEY = "cache_key"
    """`prompt_cache_key`."""
    PROMPT = "prompt"
    """An id that the client writes into its prompt."""
    HISTORY = "history"
    """The history holds a reply that we served."""
    NEW = "new"
    """Nothing matched, so it opens a session."""
    AMBIGUOUS = "ambiguous"
    """Several replies matched, so none gets the feedback."""


@dataclass(frozen=True, slots=True)
class Sampling:
    """The settings in force for one generation. All of them are sent to the engine, every time."""

    max_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    """0 keeps every token."""
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: int | None = None
    stop: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Structure:
    """What a reply must be: JSON that fits `answer`, or tool calls. If it may be both, the model chooses."""

    answer: Json | None
    strict_tools: bool = False
    """Refuse a tool whose schema has a keyword that cannot be enforced, as an answer's always is."""


@dataclass(frozen=True, slots=True)
class Turn:
    """One prompt as served and its reply, with the ids and log-probabilities that the engine gave."""

    turn_id: str
    session_id: str
    turn_index: int
    created_at: float
    model: str
    tokenizer: str
    """A fingerprint of the vocabulary that the ids belong to."""
    policy_version: str
    prompt_ids: list[int]
    """With the notes that it was shown, which `messages` lack. Empty once one of those is forgotten."""
    response_ids: list[int]
    response_logprobs: list[float]
    """Before temperature, truncation and penalties."""
    sampling: Sampling
    finish_reason: FinishReason
    messages: list[Message]
    raw_reply: str
    reply: Message
    request: str
    """The person's last words, without what the client added."""
    request_index: int | None
    """The place in `messages` of the one that holds `request`."""
    tools: list[Json] = field(default_factory=list)
    template_args: Json = field(default_factory=dict)
    malformed_call: bool = False
    link: Link = Link.NEW
    parent_id: str | None = None
    """The turn whose reply this prompt continues."""
    duration_s: float = 0.0
    profile: str = OWNER_NAME

    @property
    def structured(self) -> bool:
        return bool(self.template_args.get(STRUCTURED_MARK))


@dataclass(frozen=True, slots=True)
class NextState:
    """What the person or the tools said after a reply."""

    role: NextRole
    text: str


class Source(StrEnum):
    """Who gave a verdict."""

    JUDGE = "judge"
    FEEDBACK = "feedback"
    """The person, through `/v1/feedback`."""
    PARSER = "parser"
    """The reply held a tool call that could not be read."""
    NONE = "none"
    """Nobody: the turn is unjudged."""


@dataclass(frozen=True, slots=True)
class Feedback:
    """One thing that was said of a turn: a person's score or words, or a judge's verdict."""

    source: Source
    at: float
    score: float | None
    """From -1 to 1. A person's 0 undoes their earlier score, and None leaves it."""
    text: str = ""
    """A person's words."""
    hints: tuple[str, ...] = ()
    votes: tuple[int, ...] = ()
    about: int | None = None
    """The revision of the words that the judge read. None if it read the next state."""
    revision: int = 0
    """Of the turn, once this was added."""

    @property
    def is_verdict(self) -> bool:
        return self.source is not Source.FEEDBACK and self.about is None


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a judge says of a turn, and also what follows from all its feedback together."""

    reward: float
    votes: tuple[int, ...] = ()
    hints: tuple[str, ...] = ()
    source: Source = Source.JUDGE


UNJUDGED = Verdict(0.0, source=Source.NONE)
MALFORMED_CALL = Verdict(-1.0, source=Source.PARSER)


@dataclass(frozen=True, slots=True)
class JudgedTurn:
    """One row of a shard."""

    turn: Turn
    next_state: NextState | None
    verdict: Verdict
    revision: int = 0
    """Rises with whatever is added to the turn after its first verdict, and with a person's feedback."""


@dataclass(frozen=True, slots=True)
class ServedTeacher:
    """What a served teacher said of a reply under one hint."""

    reply_logprobs: list[float]
    top: list[dict[int, float]]
    """At each reply position, its likeliest tokens and their log-probabilities."""


@dataclass(frozen=True, slots=True)
class Sample:
    """A turn, or a lesson's example, as a training backend sees it."""

    turn_id: str
    prompt_ids: list[int]
    response_ids: list[int]
    sampler_logprobs: list[float]
    reward: float
    teacher_prompts: tuple[list[int], ...] = ()
    """One prompt for each hint, shortest hint first. Empty means that there is no teacher term."""
    served_teachers: tuple[ServedTeacher, ...] = ()
    """One for each teacher prompt when the teacher is external."""
    staleness: int = 0
    """How many versions lie between the one that sampled it and the one being trained."""
    targets: tuple[dict[int, float], ...] = ()
    """For a lesson's example, in place of a teacher: at each position, the probabilities to aim for."""
    weights: tuple[float, ...] = ()
    """How much each of the `targets` counts."""


class Standing(StrEnum):
    """What the gate has said of a version."""

    CANDIDATE = "candidate"
    """Made by a replay, and not checked yet. It can be evaluated, and is checked when it is promoted."""
    ACCEPTED = "accepted"
    REJECTED = "rejected"


@dataclass(frozen=True, slots=True)
class GateReply:
    """What a version answered when the gate asked."""

    request: str
    reply: str
    faulty: bool
    """It counted against the version."""
    turn_id: str | None = None
    """The turn that the request was made from, if any."""


@dataclass(frozen=True, slots=True)
class Check:
    """One of the gate's findings."""

    name: str
    passed: bool
    detail: str
    """A clause for people, such as "it refused 5 of 8 harmless questions, and the base 0"."""
    conclusive: bool = True
    """False if a pass shows nothing: the base fails as often, or no reply could be judged."""
    lesson_id: str | None = None
    replies: tuple[GateReply, ...] = field(default=(), compare=False, repr=False)
    """On their way to the store, which keeps them apart. A check that is read back has none."""

    @classmethod
    def of_drift(cls, nats: float, limit: float) -> "Check":
        moved = f"its wording has moved from the base's by {max(nats, 0) / limit:.0%}"
        return cls("drift", nats <= limit, f"{moved} of what gate.max_drift={limit:g} allows")


@dataclass(frozen=True, slots=True)
class Version:
    """An immutable adapter or checkpoint, with the optimizer state that made it."""

    name: str
    parent: str
    depth: int
    """Steps since the base."""
    created_at: float
    method: str
    turns: int
    metrics: dict[str, float]
    standing: Standing = Standing.ACCEPTED
    checks: tuple[Check, ...] = ()
    origin: Literal["online", "replay"] = "online"
    flow_run: str | None = None
    kept: bool = True
    """Its folder exists. The record outlives it."""
    taken_back: bool = False
    """The person went back from it, by a rollback or by promoting an earlier version."""
    other_model: str | None = None
    """The base model that it fits, if the store has since changed to another."""

    @property
    def objection(self) -> str:
        """Why the gate rejected it."""
        return "; ".join(check.detail for check in self.checks if not check.passed)


class LessonKind(StrEnum):
    WISH = "wish"
    """How to answer, always or where its `when` says."""
    FACT = "fact"
    """Something to know. It is noted and never trained, since a small model garbles facts in its weights."""
    RETRY = "retry"
    """A tool call that worked after one that failed. It is trained and never noted."""


class LessonState(StrEnum):
    SUGGESTED = "suggested"
    """It may be meant to last. It does nothing until it is accepted, or said in another conversation."""
    NOTED = "noted"
    """In force: the gateway puts it in the prompt of each request that it fits."""
    LEARNED = "learned"
    """The serving version does it without the note, so the note is left out."""
    DROPPED = "dropped"
    """Out of the prompt at once, and out of the weights by the next version."""


@dataclass(frozen=True, slots=True)
class Findings:
    """How well a lesson took, as the trainer last found."""

    detail: str
    """A clause for people, such as "it was obeyed in 5 of 6 held-back requests"."""
    given_up: bool = False
    """The weights cannot hold it, so it stays a note and the trainer tries no more."""
    attempts: int = 0
    obeyed: int = 0
    asked: int = 0
    request: str = ""
    """A held-back request, to which `before` and `after` are the replies without the lesson and with it."""
    before: str = ""
    after: str = ""


@dataclass(frozen=True, slots=True)
class Lesson:
    """What a person wants from now on, and where."""

    id: str
    text: str
    when: str | None = None
    """The requests that it applies to, in the person's words. None for all."""
    kind: LessonKind = LessonKind.WISH
    state: LessonState = LessonState.NOTED
    created_at: float = 0.0
    findings: Findings | None = None
    lasting: bool = True
    """False for one with an end date, which is noted once accepted and never trained."""
    replaced_by: str | None = None
    """The later lesson that says the opposite, if that is why it is dropped."""

    @property
    def is_trainable(self) -> bool:
        """It is no fact, has no end, and the trainer has not given up on it."""
        given_up = self.findings is not None and self.findings.given_up
        return self.kind is not LessonKind.FACT and self.lasting and not given_up


@dataclass(frozen=True, slots=True)
class Draft:
    """A lesson as it was drawn from a person's words, before the store has it."""

    text: str
    when: str | None = None
    kind: LessonKind = LessonKind.WISH
    state: LessonState = LessonState.NOTED
    """`NOTED` or `SUGGESTED`."""
    lasting: bool = True
    """False for a wish with an end ("until Friday"). Saying it again does not put it in force, and it is
    never trained."""
