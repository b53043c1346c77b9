"""What the simulated person says to a reply: lines from a script, or a language model's own words.

The persona's rules decide whether the person is satisfied either way, so the feedback and the marks agree.
"""

import re
from contextlib import suppress
from typing import Protocol

from openclaw.errors import UserError
from openclaw.evaluation.chat import Chat, Refused
from openclaw.evaluation.personas import Persona
from openclaw.evaluation.subjects import user
from openclaw.records import Json, Message

PRAISE = ("Perfect, thanks!", "Great, that's just how I like it.", "Thank you, that helps.")

_ATTEMPTS = 3
_MAX_TOKENS = 1024
"""Room for a model that thinks before its two sentences."""
_BRIEF = """\
You are playing a person who is chatting with an AI assistant. This person wants {wants}.

The person asked:
{question}

The assistant's latest reply:
{reply}

{errand}

Write one or two casual sentences in the person's own voice, and nothing else. Do not do the task yourself.\
"""
_THANK = "That reply is just as the person likes it. Write the message in which they thank the assistant."
_COMPLAIN = (
    "That reply is not written as the person likes it. Write the message in which they say what is wrong and "
    "how they want it rewritten. Something that they once said is: {example}"
)


class Simulator(Protocol):
    async def respond(self, persona: Persona, messages: list[Message], liked: bool, nth: int) -> str:
        """The person's next message. `nth` varies the wording."""
        ...


class Scripted:
    """Takes turns through the persona's complaints, or through the lines of praise."""

    async def respond(self, persona: Persona, messages: list[Message], liked: bool, nth: int) -> str:
        lines = PRAISE if liked else persona.complaints
        return lines[nth % len(lines)]


class Improvised:
    """Asks a model at `chat`, whose URL ends where `/chat/completions` begins."""

    def __init__(self, chat: Chat, model: str | None, seed: int) -> None:
        self._chat = chat
        self._model = model
        self._seed = seed
        self._takes_options = True

    async def respond(self, persona: Persona, messages: list[Message], liked: bool, nth: int) -> str:
        example = await Scripted().respond(persona, messages, liked, nth)
        brief = _BRIEF.format(
            wants=persona.wants,
            question=messages[0]["content"],
            reply=messages[-1]["content"],
            errand=_THANK if liked else _COMPLAIN.format(example=f"“{example}”"),
        )
        for attempt in range(_ATTEMPTS):
            text = await self._complete(brief, seed=abs(hash((self._seed, nth, attempt))) % 2**31)
            if words := re.sub(r"(?s).*</think>|<think>.*", "", text).strip().strip('"“”'):
                return words
        raise UserError(
            f"The simulator said nothing {_ATTEMPTS} times in a row. Try another eval.simulator_model."
        )

    async def _complete(self, brief: str, seed: int) -> str:
        self._model = self._model or await self._first_model()
        body: Json = {"model": self._model, "messages": [user(brief)]}
        if self._takes_options:
            try:
                options = {"max_tokens": _MAX_TOKENS, "seed": seed}
                return (await self._chat.complete(body | options, "/chat/completions")).text
            except Refused as refusal:
                if refusal.status not in (400, 422):
                    raise
                self._takes_options = False
        return (await self._chat.complete(body, "/chat/completions")).text

    async def _first_model(self) -> str:
        """Some servers list nothing, and serve their one model under any name."""
        with suppress(Refused, LookupError, TypeError):
            return str((await self._chat.call("GET", "/models"))["data"][0]["id"])
        return "default"
