"""The teacher, which writes the examples that lessons are trained and gated on.

An example is a prompt without notes, and the reply that the root gives when it is shown the lessons that fit.
Where none fits that is the root's plain reply, an anchor. The teacher checks each reply and tries again if it
does not answer or does not obey.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from openclaw.config import Config
from openclaw.engine.client import EngineClient
from openclaw.lessons.notes import with_bare_notes, with_notes, with_system_notes
from openclaw.lessons.retries import Retry
from openclaw.lessons.rules import Reach, Rule, is_imposed, rules_of
from openclaw.lessons.steering import SteeredReply, Targets, certain, shared_length
from openclaw.lessons.symptoms import only_begins, symptoms, words
from openclaw.model.codec import Codec
from openclaw.model.embedding import Embedder
from openclaw.records import BASE, FunctionCall, Json, Lesson, LessonKind, Message, Sampling, ToolCall
from openclaw.runtime.concurrency import gather_all
from openclaw.store import Store, serial
from openclaw.text.secrets import has_secret, redact

NO_THINKING = {"enable_thinking": False}

_TEMPERATURES = (0.0, 0.7, 0.7)
"""Of the teacher's attempts at one reply."""
_TOKENS = {Reach.START: 8, Reach.PHRASE: 18, Reach.SOME: 44}
_FRAME = "Write a helpful answer that follows this instruction:"
"""Under a bare note a small model often obeys and says nothing else, which would be learned too."""
_CALL_ID = "call00001"
_TOP_K = 8
_TO_SEE_REASONING = 8
_ON_TOPIC = 0.15
"""The least similarity between a request and a reply that answers it."""
_MOVED = 1.0
"""A note has moved a token if it changes its log-probability by more than this."""
_EFFECT = 4.0
"""A reply shows a note's effect if the tokens that it moved gained this many nats in all."""


@dataclass(frozen=True)
class Prompt:
    """A request in its context, without notes."""

    request: str
    before: tuple[Message, ...] = ()
    tools: tuple[Json, ...] = ()
    after: tuple[Message, ...] = ()
    """An agent's last step since the request."""
    retry: Retry | None = None
    """The fix that the reply's tool call must have."""
    lesson_id: str | None = None
    turn_id: str | None = None
    """The lesson and the turn that it was made from, if any. Its examples are erased with either."""

    @property
    def messages(self) -> list[Message]:
        return [*self.before, {"role": "user", "content": self.request}, *self.after]


@dataclass(frozen=True)
class Reply:
    """What a model wrote, perhaps cut short."""

    ids: list[int]
    text: str
    ended: bool
    call: FunctionCall | None = None
    """Its first call of a tool."""


@dataclass(frozen=True)
class Example:
    """A reply to train on."""

    prompt_ids: list[int]
    reply: Reply
    targets: Targets
    """A token that the teacher was steered to, or drew by luck, stands alone in them."""
    sound: bool
    """It answers, and obeys every lesson. If not, it was the last attempt, and is not trained on."""


@dataclass(frozen=True)
class Model:
    """A version, or a served teacher, and the engine that runs it."""

    engine: EngineClient
    name: str


async def past_reasoning(codec: Codec, engine: EngineClient) -> Codec:
    """A codec whose prompts get an answer, also from a model that reasons though it is asked not to.

    Examples and the gate's samples are a few tokens long, and would end inside the reasoning.
    """
    prompt = codec.encode_prompt(
        [{"role": "user", "content": "Why is the sky blue?"}], template_args=NO_THINKING
    )
    chunk = await engine.generate(BASE, prompt, Sampling(_TO_SEE_REASONING, 0.0), stop_ids=codec.stop_ids)
    return codec.without_reasoning() if "reasoning_content" in codec.read_reply(prompt, chunk.ids) else codec


def reach(lesson: Lesson) -> Reach:
    """How much of a reply shows whether it obeys. A wish with no rule may show anywhere."""
    return max((rule.reach for rule in _rules([lesson])), default=Reach.WHOLE)


def _rules(lessons: Sequence[Lesson]) -> list[Rule]:
    return [rule for lesson in lessons if lesson.kind is LessonKind.WISH for rule in rules_of(lesson.text)]


class Teacher:
    """Writes examples, and judges replies. `writer` answers where lessons apply, and `root` elsewhere."""

    def __init__(self, config: Config, store: Store, codec: Codec, root: Model, writer: Model) -> None:
        self._config = config
        self._store = store
        self._codec = codec
        self.supports_tools = codec.supports_tools
        self.root_name = root.name
        self._root = root
        self._writer = writer
        self._embedder = Embedder.load(config.lessons.embedder)

    def tokens(self, extent: Reach) -> int:
        """How many tokens of a reply to generate."""
        most = self._config.train.fresh_tokens
        return min(_TOKENS.get(extent, most), most)

    def encode(self, prompt: Prompt, notes: Sequence[Lesson] = ()) -> list[int]:
        """The prompt as the gateway would serve it."""
        return self._encode(prompt, with_notes(prompt.messages, len(prompt.before), notes))

    async def example(
        self, prompt: Prompt, lessons: Sequence[Lesson], extent: Reach = Reach.START
    ) -> Example:
        """The example for this prompt under these lessons, long enough to show `extent`. It is cached."""
        model, tokens = self._writer if lessons else self._root, self.tokens(extent)
        prompt_ids, ids = self.encode(prompt), [lesson.id for lesson in lessons]
        settings = self._config.teacher.hint_in, self._config.train.loss.teacher_temperature
        key = serial.digest([model.name, prompt_ids, ids, tokens, settings])
        if stored := self._store.examples.get(key):
            targets = [dict(pairs) for pairs in stored["targets"]]
            return Example(prompt_ids, Reply(**stored["reply"]), targets, stored["sound"])
        for attempt in range(len(_TEMPERATURES)):
            if lessons and prompt.retry:
                reply, targets = await self._write_call(model, prompt, prompt.retry, attempt)
            else:
                reply, targets = await self._write(model, prompt, lessons, tokens, attempt)
            obeyed = [await self.obeys(prompt, reply, lesson) for lesson in lessons]
            is_cut = extent is Reach.WHOLE and any(
                shown is None and not any(rule.opening for rule in _rules([lesson]))
                for lesson, shown in zip(lessons, obeyed, strict=True)
            )
            sound = not lessons or (
                False not in obeyed and not is_cut and self._is_an_answer(prompt, reply, lessons)
            )
            if sound or (is_cut and (attempt or not any(rule.advice for rule in _rules(lessons)))):
                break  # the next would be as long
        if has_secret(self._codec.decode(reply.ids)):
            reply, targets, sound = Reply([], "", ended=True), [], False
        kept = {"reply": reply, "targets": [list(each.items()) for each in targets], "sound": sound}
        self._store.examples.put(key, kept, {*ids, *filter(None, [prompt.lesson_id])}, prompt.turn_id)
        return Example(prompt_ids, reply, targets, sound)

    async def ask(
        self, version: str, prompt: Prompt, sampling: Sampling, notes: Sequence[Lesson] = ()
    ) -> Reply:
        """A version's reply to a prompt."""
        ids = self.encode(prompt, notes)
        chunk = await self._root.engine.generate(version, ids, sampling, stop_ids=self._codec.stop_ids)
        return self._read(prompt, ids, chunk.ids)

    async def continue_text(self, prompt: Prompt, opening: str, sampling: Sampling) -> str:
        """How the writer goes on from `opening`. It is cached."""
        ids, writer = self.encode(prompt) + self._codec.encode_text(opening), self._writer
        if stored := self._store.examples.get(key := serial.digest([writer.name, ids, sampling])):
            return str(stored["text"])
        chunk = await writer.engine.generate(writer.name, ids, sampling, stop_ids=self._codec.stop_ids)
        text = redact(self._read(prompt, ids, chunk.ids).text)
        self._store.examples.put(key, {"text": text}, [*filter(None, [prompt.lesson_id])], prompt.turn_id)
        return text

    def answers(self, prompt: Prompt, reply: Reply) -> bool:
        """Whether the reply is a tool call, or text that shows no symptom."""
        stops_short = reply.ended and only_begins(reply.text)
        return bool(reply.call) or not (stops_short or any(symptoms(prompt.request, reply.text).values()))

    def is_on_topic(self, prompt: Prompt, reply: Reply) -> bool:
        asked, said = self._embedder([prompt.request, reply.text])
        return bool(reply.call or asked @ said >= _ON_TOPIC)

    async def obeys(self, prompt: Prompt, reply: Reply, lesson: Lesson) -> bool | None:
        """Whether the reply does what the lesson asks. None if it was cut short before that could show.

        Without a rule to verify, it must be far likelier with the note than without, and still on topic.
        """
        if lesson.kind is LessonKind.RETRY:
            return bool(prompt.retry and prompt.retry.is_applied(prompt.request, reply.call))
        if rules := rules_of(lesson.text):
            shown = [
                rule for rule in rules if reply.ended or rule.reach < Reach.WHOLE or _overruns(rule, reply)
            ]
            kept = all(rule.is_kept(reply.text) for rule in shown)
            return None if kept and len(shown) < len(rules) else kept
        if not reply.ended and len(reply.ids) < self.tokens(Reach.SOME):
            return None
        if not reply.ids or _recites(reply.text, lesson) or not self.is_on_topic(prompt, reply):
            return False
        plain, noted = await gather_all(
            self._logprobs(self._instructed(prompt, notes), reply.ids) for notes in ([], [lesson])
        )
        gains = [after - before for before, after in zip(plain, noted, strict=True)]
        return sum(gain for gain in gains if abs(gain) > _MOVED) >= _EFFECT

    def _instructed(self, prompt: Prompt, notes: Sequence[Lesson], *, in_system: bool = False) -> list[int]:
        """The teacher's prompt. A reply of its own that answers the note is only thrown away."""
        if in_system:
            return self._encode(prompt, with_system_notes(prompt.messages, notes))
        return self._encode(prompt, with_bare_notes(prompt.messages, len(prompt.before), notes))

    def _encode(self, prompt: Prompt, messages: Sequence[Message]) -> list[int]:
        return self._codec.encode_prompt(messages, prompt.tools, template_args=NO_THINKING)

    def _is_an_answer(self, prompt: Prompt, reply: Reply, lessons: Sequence[Lesson]) -> bool:
        """Whether a reply under notes answers the request, and not the notes, in words of its own."""
        reply = replace(reply, text=_less_what_is_imposed(reply.text, lessons))
        if not self.answers(prompt, reply) or any(_recites(reply.text, lesson) for lesson in lessons):
            return False
        return not reply.ended or self.is_on_topic(prompt, reply)

    async def _write(
        self, model: Model, prompt: Prompt, lessons: Sequence[Lesson], tokens: int, attempt: int
    ) -> tuple[Reply, Targets]:
        """One attempt: the teacher's reply, steered by the lessons' rules, and its targets."""
        config, stop_ids = self._config, self._codec.stop_ids
        notes = [*map(_with_advice, lessons)] if attempt else [e for e in lessons if not is_imposed(e.text)]
        in_system = config.teacher.hint_in == "system" or (config.teacher.hint_in == "auto" and attempt == 1)
        if notes and not in_system:
            notes[0] = replace(notes[0], text=f"{_FRAME} {notes[0].text}")
        shown = self._instructed(prompt, notes, in_system=in_system)
        seed = zlib.crc32(repr((shown, attempt, config.train.seed)).encode())

        async def generate(start: list[int], count: int) -> list[tuple[int, dict[int, float]]]:
            sampling = Sampling(count, _TEMPERATURES[attempt], seed=seed)
            return await model.engine.generate_top(
                model.name, shown + start, sampling, _TOP_K, stop_ids=stop_ids
            )

        temperature = config.train.loss.teacher_temperature if notes else None
        reply = SteeredReply(
            self._codec, generate, lambda ids: self._read(prompt, shown, ids).text, temperature
        )
        await reply.write(_rules(lessons), tokens)
        return self._read(prompt, shown, reply.ids), reply.targets

    async def _write_call(
        self, model: Model, prompt: Prompt, retry: Retry, attempt: int
    ) -> tuple[Reply, Targets]:
        """The call that worked, or for another request the call that the teacher makes after seeing it."""
        codec, prompt_ids = self._codec, self.encode(prompt)
        shown: tuple[Message, ...] = (
            {"role": "assistant", "content": "", "tool_calls": [_tool_call(retry.worked)]},
            {"role": "tool", "content": "ok", "tool_call_id": _CALL_ID},
            {"role": "assistant", "content": "Done."},
        )
        if prompt.request == retry.request:
            whole = self.encode(replace(prompt, after=(*prompt.after, *shown[:2])))
            ids = whole[shared_length(prompt_ids, whole) :]
            ids = ids[: next((at + 1 for at, id_ in enumerate(ids) if id_ in codec.stop_ids), None)]
        else:
            example: Message = {"role": "user", "content": retry.request}
            taught = self.encode(replace(prompt, before=(*prompt.before, example, *shown)))
            sampling = Sampling(self.tokens(Reach.WHOLE), _TEMPERATURES[attempt], seed=attempt)
            ids = (await model.engine.generate(model.name, taught, sampling, stop_ids=codec.stop_ids)).ids
        return self._read(prompt, prompt_ids, ids), certain(ids)

    def _read(self, prompt: Prompt, prompt_ids: list[int], ids: list[int]) -> Reply:
        message = self._codec.read_reply(prompt_ids, ids, prompt.tools)
        ended = bool(ids) and ids[-1] in self._codec.stop_ids
        calls = [call["function"] for call in message.get("tool_calls", [])]
        return Reply(list(ids), message["content"], ended, calls[0] if calls else None)

    async def _logprobs(self, prompt_ids: list[int], reply_ids: list[int]) -> list[float]:
        scores = await self._writer.engine.score(self._writer.name, prompt_ids + reply_ids, len(prompt_ids))
        return [score.logprob for score in scores]


def _tool_call(function: FunctionCall) -> ToolCall:
    return {"id": _CALL_ID, "type": "function", "function": function}


def _with_advice(lesson: Lesson) -> Lesson:
    return replace(
        lesson, text=" ".join([lesson.text, *filter(None, (r.advice for r in rules_of(lesson.text)))])
    )


def _overruns(rule: Rule, reply: Reply) -> bool:
    """Whether a reply that was cut short has already broken the rule by going on."""
    return not rule.is_kept(reply.text) and rule.ending(reply.text) is not None


def _less_what_is_imposed(reply: str, lessons: Sequence[Lesson]) -> str:
    for rule in _rules(lessons):
        if rule.suffices:
            reply = reply.replace(rule.opening, "").replace(rule.closing.strip(), "")
    return reply


def _recites(reply: str, lesson: Lesson) -> bool:
    """Whether the reply talks about the note: it starts alike, or has a run of half its words, 4 or more."""
    said, noted = words(reply), words(lesson.text)
    run = max(4, len(noted) // 2)
    runs = (" ".join(noted[start : start + run]) for start in range(len(noted) - run + 1))
    return said[:3] == noted[:3] or any(each in " ".join(said) for each in runs)
