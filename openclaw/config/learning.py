"""Settings around the trainer: the judge, lessons, the gate, replay, Ray, evaluation and the demo."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from openclaw.config.section import AbsolutePath, Gpus, Key, OneOrMore, Section, Url
from openclaw.records import OWNER_NAME


class JudgeConfig(Section):
    """The model that turns what followed a reply into a reward and hints."""

    kind: Literal["auto", "label", "reasoning"] = "auto"
    """`auto`: `label` when the frozen base judges on a CPU or is small, otherwise `reasoning`."""
    url: Url | None = None
    """Base URL of an external OpenAI-compatible judge. Unset, the frozen base model judges."""
    model: str | None = None
    """The model to ask at `url` (unset, the first that it lists), or to launch."""
    api_key: Key = None
    """Key of the external judge. Also `OPENCLAW_RL_JUDGE_API_KEY`."""
    launch: bool = False
    """Serve `model` as a further engine on this machine."""
    gpus: Gpus = ()
    """GPUs of a launched judge."""
    votes: int = Field(default=3, ge=1, le=16)
    """Samples of each question that the reasoning judge is asked."""
    temperature: float = Field(default=0.6, ge=0, le=2)
    """Temperature of those samples."""
    max_tokens: int = Field(default=4096, ge=16)
    """Longest answer of the reasoning judge, its thinking included. One that is cut short is no vote."""
    max_chars: int = Field(default=12000, ge=400)
    """Most characters of a turn that the reasoning judge is shown. What is stored and trained on is whole."""
    concurrency: int = Field(default=4, ge=1, le=256)
    """Turns being judged at once, and so the most requests in flight to an external judge."""
    timeout_s: float = Field(default=120, gt=0)
    """How long one request to an external judge may take."""

    @model_validator(mode="after")
    def _one_judge(self) -> Self:
        if self.launch and (self.url or not self.model):
            raise ValueError("judge.launch needs judge.model and no judge.url")
        if self.model and not (self.url or self.launch):
            raise ValueError("judge.model needs judge.url or judge.launch=true")
        if self.url and self.kind == "label":
            raise ValueError("judge.kind=label runs on our own engines, so it cannot go with judge.url")
        return self

    @model_validator(mode="after")
    def _usable_key(self) -> Self:
        if self.url and self.api_key and "@" in urlsplit(self.url).netloc:
            raise ValueError("judge.api_key cannot go with a user name in judge.url")
        return self


class LessonsConfig(Section):
    """How lessons are drawn from a person's words, and matched to requests."""

    embedder: str = Field(default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", min_length=1)
    """Hub name or folder of a BERT sentence encoder. It runs on the CPU. Thresholds suit the default one."""


class GateConfig(Section):
    """The checks that a new version must pass before it serves."""

    enabled: bool = True
    """Sample each new version before it serves, and reject one that refuses, babbles or breaks tool calls."""
    max_drift: float = Field(default=1.5, gt=0)
    """How much less likely a version may find the base model's own replies, in nats a token."""


def _moment(value: Any) -> datetime:
    """Parse ISO 8601. Pydantic alone would read `2026` as seconds since 1970, and filter nothing."""
    try:
        return datetime.fromisoformat(str(value)).astimezone()
    except (ValueError, OverflowError):
        raise ValueError("expected a date or a time such as 2026-03-01 or 2026-03-01T14:30Z") from None


Moment = Annotated[datetime, BeforeValidator(_moment), PlainSerializer(datetime.isoformat)]


class ReplayConfig(Section):
    """Offline training on stored turns: which turns, and from which version."""

    person: str = Field(default=OWNER_NAME, min_length=1)
    """Whose turns and lessons are trained on, and who gets the candidate. `--person` sets it."""
    shards: Annotated[tuple[AbsolutePath, ...], OneOrMore] = ()
    """Shard files, or folders of them. Unset, the person's own."""
    profile: str | None = Field(default=None, min_length=1)
    """The person's name in those shards, if they had another there. No other profile's turns are used."""
    since: Moment | None = None
    """Only turns from this date or time on. ISO 8601, in local time unless it names a zone."""
    until: Moment | None = None
    """Only turns before this date or time."""
    sessions: Annotated[tuple[str, ...], OneOrMore] = ()
    """Only turns of these sessions."""
    min_reward: float = Field(default=-1.0, ge=-1, le=1)
    """Only turns with at least this reward. With `rejudge`, the new reward counts."""
    max_reward: float = Field(default=1.0, ge=-1, le=1)
    """Only turns with at most this reward."""
    include_withdrawn: bool = False
    """Also train on feedback that was rolled back, that the gate rejected, or that `recover` found."""
    epochs: int = Field(default=1, ge=1)
    """Times that each turn is trained on. Under `distill`, the rounds of training that each lesson gets."""
    shuffle: bool = True
    """Order each epoch by `train.seed`. Otherwise the oldest turn comes first, as in the live loop."""
    rejudge: bool = False
    """Ask the judge of the `judge.*` settings again. Explicit feedback stands, and no shard changes."""
    start: str = Field(default="base", min_length=1)
    """The version whose adapter and optimizer state the replay starts from."""

    @property
    def filters(self) -> bool:
        """Whether any setting leaves turns out."""
        return bool(
            self.since or self.until or self.sessions or (self.min_reward, self.max_reward) != (-1, 1)
        )

    @model_validator(mode="after")
    def _ranges_are_not_empty(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("replay.since must be before replay.until")
        if self.min_reward > self.max_reward:
            raise ValueError("replay.min_reward must not be above replay.max_reward")
        return self


def _host_and_port(address: str) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[1]) < 65536:
        raise ValueError("expected the head's host and port, such as 10.0.0.1:6379")
    return address


class RayConfig(Section):
    """The Ray cluster of the `verl` backend."""

    address: Annotated[str, AfterValidator(_host_and_port)] | None = None
    """An existing cluster, as `host:port`. Unset, the trainer starts a Ray of its own."""
    workers: int = Field(default=1, ge=1)
    """FSDP2 ranks, one for each GPU."""
    wait_s: float = Field(default=120, gt=0)
    """How long to wait for the cluster to have room for the workers. Raise it if the cluster scales up."""


class EvalConfig(Section):
    """What `openclaw-rl eval` compares, and on which questions."""

    person: str = Field(default=OWNER_NAME, min_length=1)
    """Whose versions are compared. `--person` sets it."""
    version: str | None = None
    """A version to compare with the live one and the base. Unset, the live one with its predecessor."""
    methods: Annotated[tuple[str, ...], OneOrMore] = ()
    """Compare these instead, each from a fresh adapter: a config name or path, then any overrides for it."""
    personas: Annotated[tuple[str, ...], OneOrMore] = ()
    """Shipped personas or YAML paths. Unset, none for versions, and `prose` for methods."""
    seeds: Annotated[tuple[int, ...], OneOrMore] = Field(default=(0,), min_length=1)
    """Each method runs once for each. Versions are sampled with the first."""
    problems: str | None = None
    """`gsm8k` from the hub, or a JSON Lines, JSON, CSV or Parquet file. Unset, 28 easy shipped ones."""
    held_out: int = Field(default=16, ge=1)
    """The most held-out questions, and problems, to ask. The problems after these are for practice."""
    conversations: int = Field(default=72, ge=1)
    """A method that has not adapted after this many conversations is stopped, and counts as this many."""
    turns: int = Field(default=8, ge=1)
    """The most replies in one conversation: the first, and the rewrites."""
    max_tokens: int | None = Field(default=None, ge=2)
    """Cut every reply here. Unset, at the persona's `reply_tokens`, and at 512 for a problem."""
    simulator_url: Url | None = None
    """Base URL of an OpenAI-compatible model that writes the person's messages. Unset, they are scripted."""
    simulator_model: str | None = None
    """The model to ask at `simulator_url` (unset, the first that it lists), or to launch."""
    simulator_api_key: Key = None
    """Key of that server. Also `OPENCLAW_RL_SIMULATOR_API_KEY`."""
    simulator_launch: bool = False
    """Serve `simulator_model` on this machine for as long as the comparison runs."""
    simulator_gpus: Gpus = ()
    """GPUs of a launched simulator."""

    @model_validator(mode="after")
    def _versions_or_methods(self) -> Self:
        if self.methods and (self.version or self.person != OWNER_NAME):
            name = "version" if self.version else "person"
            raise ValueError(f"eval.{name} cannot go with eval.methods, which start from a fresh adapter")
        return self

    @model_validator(mode="after")
    def _one_simulator(self) -> Self:
        if self.simulator_launch and (self.simulator_url or not self.simulator_model):
            raise ValueError("eval.simulator_launch needs eval.simulator_model and no eval.simulator_url")
        if self.simulator_model and not (self.simulator_url or self.simulator_launch):
            raise ValueError("eval.simulator_model needs eval.simulator_url or eval.simulator_launch=true")
        if self.simulator_url and self.simulator_api_key and "@" in urlsplit(self.simulator_url).netloc:
            raise ValueError("eval.simulator_api_key cannot go with a user name in eval.simulator_url")
        return self


class DemoConfig(Section):
    """The simulated person of `openclaw-rl demo`."""

    persona: str = "prose"
    """The simulated person: a shipped persona, or the path of a YAML file."""
    conversations: int = Field(default=24, ge=1)
    """The most conversations about the persona's wish. The demo stops sooner once the person is content."""
    seed: int = 0
    """Seeds the order of the questions and the sampling."""
