"""Choose the prompts that a step trains on, and those that it holds back for the gate."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

from openclaw.lessons.rules import Reach
from openclaw.lessons.scope import Scopes
from openclaw.lessons.teacher import Prompt, Teacher, reach
from openclaw.records import Json, Lesson, Message, Sampling, Turn
from openclaw.runtime.concurrency import gather_all
from openclaw.store import Store
from openclaw.text.secrets import redact

HELD_BACK = 8
"""Prompts inside a lesson's scope that the gate asks, and that are never trained on."""

_ENOUGH_REQUESTS = 16
_FEWEST_REQUESTS = 8
_OWN_REQUESTS = 3
_LONGEST_REQUEST = 600
_LONGEST_SYSTEM = 600
"""Characters of the person's own request and system prompt that an example holds."""

_CONTEXTS: tuple[tuple[Message, ...], ...] = (
    (),
    ({"role": "system", "content": "You are a personal assistant."},),
    (),
    ({"role": "user", "content": "Hi!"}, {"role": "assistant", "content": "Hello! What can I do for you?"}),
    (),
    ({"role": "system", "content": "You run inside a chat app. Today is a Tuesday. Help the user."},),
    ({"role": "user", "content": "What is 6 times 7?"}, {"role": "assistant", "content": "It is 42."}),
)
"""What comes before a request. A lesson that only ever met one context would hold only there."""
_BRIEFLY = ("Keep it short.", "Briefly, please.", "Just a quick answer.", "In a few lines.")
"""Added to most requests where a lesson shows at the end of a reply, so that the reply gets there soon."""


def _tool(name: str, description: str, parameter: str) -> Json:
    parameters = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


_TOOL_PROMPTS = tuple(
    Prompt(request, tools=(_tool(*tool),))
    for *tool, request in [
        ("search", "Search the web.", "query", "Look up the opening hours of the city library."),
        ("read_file", "Read a file.", "path", "What does notes/todo.txt say?"),
        ("add_reminder", "Add a reminder.", "text", "Remind me to water the plants."),
        ("run", "Run a shell command.", "command", "Check how much disk space is free."),
    ]
)


@dataclass(frozen=True)
class Split:
    """One lesson's prompts."""

    inside: list[Prompt]
    near: list[Prompt]
    far: list[Prompt]
    held_inside: list[Prompt]
    held_outside: list[Prompt]


class Curriculum:
    """The prompts of the lessons that a version is to hold. The same lessons always get the same ones."""

    def __init__(self, lessons: Sequence[Lesson], scopes: Scopes, splits: dict[str, Split]) -> None:
        self.lessons = list(lessons)
        self._scopes = scopes
        held = {p.request for lesson in lessons for p in chain(*_held(splits[lesson.id]))}

        def trainable(prompts: Iterable[Prompt]) -> list[Prompt]:
            return [prompt for prompt in prompts if _bare(prompt.request) not in set(map(_bare, held))]

        self._splits = {
            lesson.id: replace(
                split := splits[lesson.id],
                inside=trainable(split.inside),
                near=trainable(split.near),
                far=trainable(split.far),
            )
            for lesson in lessons
        }

    def __getitem__(self, lesson: Lesson) -> Split:
        return self._splits[lesson.id]

    def fitting(self, prompt: Prompt) -> list[Lesson]:
        """The lessons that the reply to this prompt must obey. None does for a call of a tool."""
        return [] if prompt in _TOOL_PROMPTS else self._scopes.fitting(_bare(prompt.request), self.lessons)

    def tool_prompts(self) -> list[Prompt]:
        return list(_TOOL_PROMPTS)


async def split(lesson: Lesson, store: Store, scopes: Scopes, teacher: Teacher) -> Split | None:
    """The lesson's prompts, or None if too few requests inside its scope can be found."""
    bank = scopes.requests(lesson)
    turns = [stored.turn for stored in store.reader.turns(store.lessons.evidence(lesson.id)[:_OWN_REQUESTS])]
    own = [prompt for turn in turns if (prompt := _own_prompt(turn, lesson))]
    own = [prompt for prompt in own if scopes.fitting(prompt.request, [lesson])]
    inside = [Prompt(request) for request in bank.inside]
    if len(inside) < _ENOUGH_REQUESTS:
        inside += await _written_requests(lesson, [*own[:1], *inside], scopes, teacher)
    if len(inside) < _FEWEST_REQUESTS:
        return None
    held = inside[1::3][: min(HELD_BACK, len(inside) // 4 + 1)]
    trained = [prompt for prompt in inside if prompt not in held]
    near, far = ([Prompt(request) for request in requests] for requests in (bank.near, bank.far))
    brief = reach([lesson]) is Reach.WHOLE and lesson_shows_late(lesson)
    contexts = [*_CONTEXTS, *(prompt.before for prompt in own if prompt.before)]

    def varied(prompts: list[Prompt], count: int | None = None) -> list[Prompt]:
        """Each prompt in some context, and then again in others, up to `count`."""
        chosen = enumerate(islice(cycle(prompts), count or len(prompts)))
        return [_vary(p, at // len(prompts), contexts, brief, own) for at, p in chosen]

    return Split(
        inside=own + varied(trained, 3 * len(trained)),
        near=varied([prompt for prompt in near if prompt not in near[1::6]]),
        far=varied([prompt for prompt in far if prompt not in far[1::12]]),
        held_inside=varied(held, HELD_BACK),
        held_outside=varied(near[1::6] + far[1::12]),
    )


def lesson_shows_late(lesson: Lesson) -> bool:
    from openclaw.lessons.rules import rules_of

    rules = rules_of(lesson.text)
    return not any(rule.opening or rule.advice for rule in rules)


def _held(split: Split) -> tuple[list[Prompt], list[Prompt]]:
    return split.held_inside, split.held_outside


def _vary(
    prompt: Prompt, number: int, contexts: Sequence[tuple[Message, ...]], brief: bool, own: Sequence[Prompt]
) -> Prompt:
    draw = zlib.crc32(prompt.request.encode()) + number
    before = contexts[draw % len(contexts)]
    request = prompt.request
    if brief and draw % 5:
        request += f" {_BRIEFLY[draw % len(_BRIEFLY)]}"
    source = next((each for each in own if each.before == before and before), prompt)
    return replace(source, request=request, before=before)


def _bare(request: str) -> str:
    """A request without what `_vary` added."""
    return re.sub(f" ({'|'.join(map(re.escape, _BRIEFLY))})$", "", request)


def _own_prompt(turn: Turn, lesson: Lesson) -> Prompt | None:
    """The request that the lesson was said of, under the start of its system prompt."""
    if not turn.request or len(turn.request) > _LONGEST_REQUEST or lesson.text in turn.request:
        return None
    first = turn.messages[0]
    system: Message = {"role": "system", "content": redact(first["content"])[:_LONGEST_SYSTEM]}
    before = (system,) if first["role"] == "system" else ()
    return Prompt(redact(turn.request), before, lesson_id=lesson.id, turn_id=turn.turn_id)


async def _written_requests(
    lesson: Lesson, known: Sequence[Prompt], scopes: Scopes, teacher: Teacher
) -> list[Prompt]:
    """More requests for a scope that the bank barely covers: the teacher continues a list of them."""
    asking = Prompt(f'List different requests that I might send you, all of this kind: "{lesson.when}"')
    opening = "".join(f"- {' '.join(prompt.request.split())}\n" for prompt in known[:3]) + "-"
    lists = await gather_all(
        teacher.continue_text(asking, opening, Sampling(96, 0.9, seed=seed)) for seed in range(6)
    )
    lines = (line.strip(' -"') for text in lists for line in text.splitlines()[:-1])
    new = dict.fromkeys(line for line in lines if len(line.split()) > 3 and redact(line) == line)
    taken = {prompt.request for prompt in known}
    turn_id = next((prompt.turn_id for prompt in known if prompt.turn_id), None)
    return [
        Prompt(request, lesson_id=lesson.id, turn_id=turn_id)
        for request in new
        if request not in taken and scopes.fitting(request, [lesson])
    ]
