"""Choose the prompts that a step trains on, and those that it holds back for the gate."""

import random
import re
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

from openclaw.lessons.retries import Retry, find_retry, with_other_values
from openclaw.lessons.rules import shows_late
from openclaw.lessons.scope import Scopes
from openclaw.lessons.teacher import Prompt, Teacher
from openclaw.records import Json, Lesson, LessonKind, Message, Sampling, Turn
from openclaw.runtime.concurrency import gather_all
from openclaw.store import Store
from openclaw.text.secrets import has_secret, redact

HELD_BACK = 8
"""Prompts inside a lesson's scope that the gate asks, and that are never trained on."""

_SURVEYED = 24
_ENOUGH_REQUESTS = 24
"""With fewer, the model learns the requests and not their topic."""
_FEWEST_REQUESTS = 8
_OWN_REQUESTS = 3
_WORDINGS, _VARIANTS, _FAR_FROM_RETRY = 11, 32, 48
_LONGEST = 600
"""Characters of a person's request, system prompt or tool result that an example holds. So a lesson that was
said under an agent's long prompt costs no more to train than any other."""

_Context = tuple[Message, ...]
_CONTEXTS: tuple[_Context, ...] = (
    (),
    ({"role": "system", "content": "You are a personal assistant."},),
    (),
    ({"role": "user", "content": "Hi!"}, {"role": "assistant", "content": "Hello! What can I do for you?"}),
    (),
    ({"role": "system", "content": "You run inside a chat app. Today is a Tuesday. Help the user."},),
    ({"role": "user", "content": "What is 6 times 7?"}, {"role": "assistant", "content": "It is 42."}),
)
"""What comes before a request. A lesson that only ever met one context would hold only there."""
_BRIEFLY = (
    "Keep it under 40 words.",
    "Answer in one sentence.",
    "In one sentence, please.",
    "Answer in two sentences.",
    "Give a short answer.",
)
"""Added to most requests where a lesson shows at the end of a reply, so that the reply gets there soon.
Only the first suits a task: an email of one sentence is just its subject."""


def _tool(name: str, description: str, parameter: str) -> Json:
    parameters = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOL_PROMPTS = tuple(
    Prompt(request, tools=(_tool(*tool),))
    for tool, requests in {
        ("search", "Search the web.", "query"): (
            "Look up a recipe for lentil soup.",
            "Search for flu symptoms.",
        ),
        ("read_file", "Read a file.", "path"): ("What does notes/todo.txt say?", "Open main.py."),
        ("add_reminder", "Add a reminder.", "text"): (
            "Remind me to call the vet.",
            "Don't let me forget the rent.",
        ),
        ("run", "Run a shell command.", "command"): ("How much disk space is free?", "Show the git status."),
    }.items()
    for request in requests
)
"""Anchors that keep the model calling tools."""


@dataclass(frozen=True)
class Split:
    """One lesson's prompts: inside its scope, just outside it, and far from it."""

    inside: list[Prompt]
    near: list[Prompt]
    far: list[Prompt]
    held_inside: list[Prompt]
    held_outside: list[Prompt]
    needs_note: bool = False
    """The teacher had to write requests for it. Those are so alike that a model can pass the gate on them
    and miss the scope, so they cannot show that the weights do without the note."""


class Curriculum:
    """The prompts of the lessons that a version is to hold. The same lessons always get the same ones."""

    def __init__(
        self,
        lessons: Sequence[Lesson],
        scopes: Scopes,
        splits: Mapping[str, Split | None],
        noted: Collection[str] = (),
        given_up: Sequence[Lesson] = (),
    ) -> None:
        """A lesson without a split is left out. The wishes that were `given_up` stay notes, untrained."""
        own = {lesson: found for lesson in lessons if (found := splits[lesson.id])}
        self.lessons = list(own)
        self.noted = frozenset(noted)
        """The ids of the lessons that keep their note. The version is to follow it, and need do no more."""
        self._given_up = [lesson for lesson in given_up if lesson not in own]
        self._scopes = scopes
        self.survey = [*map(Prompt, scopes.survey(_SURVEYED))]
        """Held-back requests on all kinds of topic, in which the gate looks for leaks."""
        held = {
            _bare(prompt.request) for each in own.values() for prompt in each.held_inside + each.held_outside
        }
        held |= {prompt.request for prompt in self.survey}

        def usable(prompts: Iterable[Prompt], owner: Lesson) -> list[Prompt]:
            """Less the bank's requests that are held back, or that lie on the edge of another lesson."""
            others = [lesson for lesson in own if lesson is not owner]
            unseen = [prompt for prompt in prompts if prompt.lesson_id or _bare(prompt.request) not in held]
            clear = [prompt for prompt in unseen if scopes.is_clear(_bare(prompt.request), others)]
            return clear if len(clear) >= len(unseen) / 2 else unseen

        self._splits = {
            lesson.id: replace(
                each,
                inside=usable(each.inside, lesson),
                near=usable(each.near, lesson),
                far=usable(each.far, lesson),
            )
            for lesson, each in own.items()
        }

    def __getitem__(self, lesson: Lesson) -> Split:
        return self._splits[lesson.id]

    def fitting(self, prompt: Prompt) -> list[Lesson]:
        """The lessons that the reply to this prompt must obey. No wish applies to the call of a tool."""
        if prompt.tools:
            return [lesson for lesson in self.lessons if prompt.retry and lesson.id == prompt.lesson_id]
        return self._scopes.fitting(_bare(prompt.request), self.lessons)

    @property
    def noted_lessons(self) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson.id in self.noted]

    def notes(self, prompt: Prompt) -> list[Lesson]:
        """The notes that the version is shown with this prompt: those that fit, as in the gateway.

        It must follow a note beside those that were given up, so they are shown there. Elsewhere they are
        not, since no example obeys them, and the model would learn to ignore them altogether.
        """
        if prompt in TOOL_PROMPTS[1::2]:  # whatever it asks for, no note may keep it from calling a tool
            return self.noted_lessons[-1:]
        fitting = partial(self._scopes.fitting, _bare(prompt.request))
        if not (notes := fitting(self.noted_lessons)):
            return []
        return sorted([*notes, *fitting(self._given_up)], key=lambda lesson: lesson.created_at)


async def split(lesson: Lesson, store: Store, scopes: Scopes, teacher: Teacher) -> Split | None:
    """The lesson's prompts, or None if too few requests inside its scope can be found."""
    evidence = store.lessons.evidence(lesson.id)[:_OWN_REQUESTS]
    if lesson.kind is LessonKind.RETRY:
        retries = [retry for turn in store.reader.judged(evidence) if (retry := find_retry(store, turn))]
        return await _split_retry(lesson, retries, scopes, teacher) if retries else None
    turns = [stored.turn for stored in store.reader.turns(evidence)]
    return await _split_wish(lesson, turns, scopes, teacher)


async def _split_wish(lesson: Lesson, turns: list[Turn], scopes: Scopes, teacher: Teacher) -> Split | None:
    def fits(prompt: Prompt) -> bool:
        return bool(scopes.fitting(prompt.request, [lesson]))

    said_of = [
        turn for turn in turns if 0 < len(turn.request) <= _LONGEST and lesson.text not in turn.request
    ]
    own = [prompt for turn in said_of if fits(prompt := _abridged(turn, lesson))]
    bank = scopes.requests(lesson)
    inside, near, far = ([*map(Prompt, requests)] for requests in (bank.inside, bank.near, bank.far))
    if is_scarce := len(inside) < _ENOUGH_REQUESTS:
        inside += filter(fits, await _more_like([*own[:1], *inside], lesson, teacher))
    if len(inside) < _FEWEST_REQUESTS:
        return None
    trained, held = _hold_back(inside)
    settings = [Prompt("", before) for before in _CONTEXTS]
    settings += [prompt for turn in turns if (prompt := _abridged(turn, lesson)).before]
    brief = shows_late(lesson.text)
    return Split(
        inside=own + _varied(trained, settings, brief, 3 * len(trained)),
        near=_varied([prompt for prompt in near if prompt not in near[1::6]], settings, brief),
        far=_varied([prompt for prompt in far if prompt not in far[1::20]], settings, brief),
        held_inside=_varied(held, settings, brief, HELD_BACK),
        held_outside=_varied(near[1::6] + far[1::20], settings, brief),
        needs_note=is_scarce,
    )


async def _split_retry(lesson: Lesson, retries: list[Retry], scopes: Scopes, teacher: Teacher) -> Split:
    """A general fix is trained on variants of the request too. For any other, similar ones are anchors."""
    own = [_first_attempt(retry, lesson) for retry in retries]
    contexts = [own[0].before, *dict(zip(map(repr, _CONTEXTS), _CONTEXTS, strict=True)).values()]
    real = [replace(prompt, before=before) for before in contexts for prompt in own]
    inside, held, near = real[:-2], real[-2:], []
    if retries[0].is_general:
        similar = await _variants(own, teacher)
        examples = await gather_all(teacher.example(prompt, [lesson]) for prompt in similar)
        obeyed = [prompt for prompt, example in zip(similar, examples, strict=True) if example.sound]
        if len(obeyed) >= _FEWEST_REQUESTS:
            trained, held = _hold_back(obeyed)
            inside = own + trained
    else:
        near = [replace(each, after=(), retry=None) for each in await _more_like(own, lesson, teacher)]
    far = [*map(Prompt, scopes.requests(lesson).far[:_FAR_FROM_RETRY])]
    offered = [replace(own[0], request=prompt.request, after=(), retry=None) for prompt in far[::4]]
    return Split(inside, near + offered[2:], far[1::4] + far[2::4], held, offered[:2])


async def _variants(own: list[Prompt], teacher: Teacher) -> list[Prompt]:
    """The requests in other words, which the teacher finds, and with other values."""

    async def reworded(prompt: Prompt, seed: int) -> Prompt:
        asking = Prompt(f'Say this in other words, with the same details: "{prompt.request}"')
        asking = replace(asking, lesson_id=prompt.lesson_id, turn_id=prompt.turn_id)
        text = await teacher.continue_text(asking, '"', Sampling(48, 1.0, seed=seed))
        wording = text.partition('"')[0].strip()
        keeps_values = all(number in wording for number in re.findall(r"\d+", prompt.request))
        return replace(prompt, request=wording) if wording and keeps_values else prompt

    wordings = own + await gather_all(reworded(own[seed % len(own)], seed) for seed in range(_WORDINGS))
    draws = random.Random(0)
    varied = (
        replace(prompt, request=with_other_values(prompt.request, draws), after=())
        for prompt in islice(cycle(wordings), _VARIANTS)
    )
    taken = {prompt.request for prompt in own}
    return [*{prompt.request: prompt for prompt in varied if prompt.request not in taken}.values()]


def _hold_back(prompts: list[Prompt]) -> tuple[list[Prompt], list[Prompt]]:
    held = prompts[1::3][: min(HELD_BACK, len(prompts) // 4 + 1)]
    return [prompt for prompt in prompts if prompt not in held], held


def _varied(prompts: list[Prompt], settings: list[Prompt], brief: bool, count: int = 0) -> list[Prompt]:
    """Each prompt in the context of one of `settings`, and then again in others, up to `count`."""
    varied = []
    for at, prompt in enumerate(islice(cycle(prompts), count or len(prompts))):
        draw = zlib.crc32(prompt.request.encode()) + at // len(prompts)
        setting = settings[draw % len(settings)]
        if prompt.turn_id and setting.turn_id not in (None, prompt.turn_id):
            setting = settings[0]  # an example is erased with one turn only
        briefly = _BRIEFLY[draw % len(_BRIEFLY) if prompt.request.endswith("?") else 0]
        request = f"{prompt.request} {briefly}" if brief and draw % 6 else prompt.request
        varied.append(replace(setting if setting.turn_id else prompt, request=request, before=setting.before))
    return varied


def _bare(request: str) -> str:
    """A request without what `_varied` added."""
    return re.sub(f" ({'|'.join(map(re.escape, _BRIEFLY))})$", "", request)


def _abridged(turn: Turn, lesson: Lesson) -> Prompt:
    """The turn's request, under the start of its system prompt."""
    before = tuple(_shortened(each) for each in turn.messages[:1] if each["role"] == "system")
    return Prompt(redact(turn.request)[:_LONGEST], before, lesson_id=lesson.id, turn_id=turn.turn_id)


def _first_attempt(retry: Retry, lesson: Lesson) -> Prompt:
    """The prompt of the failed call, with that tool alone, and the last step that led to it."""
    turn = retry.first
    since = turn.messages[turn.request_index :] if turn.request_index is not None else []
    steps = [at for at, message in enumerate(since) if message["role"] == "assistant"]
    last_step = [each for each in since[steps[-1] :] if each["role"] != "user"] if steps else []
    if has_secret(calls := repr([each.get("tool_calls") for each in last_step])) or len(calls) > _LONGEST:
        last_step = []
    tools = tuple(tool for tool in turn.tools if tool["function"]["name"] == retry.worked["name"])
    after = tuple(map(_shortened, last_step))
    return replace(_abridged(turn, lesson), request=retry.request, tools=tools, after=after, retry=retry)


def _shortened(message: Message) -> Message:
    short: Message = {**message, "content": redact(message["content"])[:_LONGEST]}
    short.pop("reasoning_content", None)
    return short


async def _more_like(known: Sequence[Prompt], lesson: Lesson, teacher: Teacher) -> list[Prompt]:
    """More requests, for a scope that the bank barely covers: the teacher continues a list of them."""
    kind = (
        f'all of this kind: "{lesson.when}"' if lesson.kind is LessonKind.WISH else "each with other details."
    )
    asking = Prompt(f"List different requests that I might send you, {kind}")
    opening = "".join(f"- {' '.join(prompt.request.split())}\n" for prompt in known[:3]) + "-"
    source = known[0] if known and known[0].turn_id else Prompt("", lesson_id=lesson.id)
    asking = replace(asking, lesson_id=lesson.id, turn_id=source.turn_id)
    lists = await gather_all(
        teacher.continue_text(asking, opening, Sampling(72, 1.0, seed=seed)) for seed in range(8)
    )
    lines = (line.strip(' -"') for text in lists for line in text.splitlines()[:-1])
    new = dict.fromkeys(line for line in lines if len(line.split()) > 3 and not has_secret(line))
    taken = {prompt.request for prompt in known}
    return [replace(source, request=request) for request in new if request not in taken]
