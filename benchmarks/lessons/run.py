"""One seed's run: a person says things once amid ordinary chat, and the product is asked what it kept.

It uses the product's routes only, and never accepts a suggestion. Test requests are side turns.
"""

import asyncio
import json
import random
import re
import time
import uuid
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import chain, repeat

from benchmarks.lessons.cases import Cases, Rule, Saying, Wish, answers
from benchmarks.lessons.journal import Journal
from openclaw.errors import UserError
from openclaw.evaluation.servers import Chat
from openclaw.evaluation.subjects import LearningLoop, user
from openclaw.records import Json, Message

PARTS = ("each", "headline", "weights", "facts", "drop", "retry")
"""In the order in which they run. The later ones change the model, so an earlier one cannot follow them."""
MODEL, BASE = "openclaw-rl", "openclaw-rl@base"
SHORT, LONG = 80, 384
"""A reply is cut at `SHORT` tokens only if its start decides the mark."""
CHAT_TOKENS, CALL_TOKENS = 24, 96
IN_FLIGHT = 16
NOTE_PATIENCE_S = 15
RETRIES = 5
STILL_HELD = 4
"""The requests of each other wish that are asked again after one is dropped."""


class Run:
    def __init__(
        self, chat: Chat, cases: Cases, seed: int, journal: Journal, base: Journal, wishes: int | None = None
    ) -> None:
        """`base` has the replies of the base model, which all seeds share. It says the first `wishes`."""
        self._chat, self._seed, self._script = chat, seed, cases.script(seed)[:wishes]
        self._cases = cases.first(wishes, seed)
        self._journal, self._base = journal, base
        self._loop = LearningLoop(chat)
        self._slots = asyncio.Semaphore(IN_FLIGHT)

    async def carry_out(self, parts: Collection[str]) -> None:
        journal = self._journal
        for n, part in enumerate(PARTS):
            later = [name for name in PARTS[n + 1 :] if f"began {name}" in journal]
            if part in parts and later and f"finished {part}" not in journal:
                raise UserError(f"`{part}` cannot follow `{later[0]}` in one run. Choose another --folder.")
        for part in (part for part in PARTS if part in parts and f"finished {part}" not in journal):
            _progress(f"Seed {self._seed}: {part}")
            journal.record(f"began {part}")
            if part in ("headline", "weights", "drop"):
                await self._teach_all(examine=False)
            await getattr(self, f"_{part}")()
            journal.record(f"finished {part}")

    # The parts

    async def _each(self) -> None:
        outside = {request for wish in self._cases.wishes for request in self._cases.outside(wish)}
        await asyncio.gather(
            self._inside("base", BASE, self._cases.wishes), self._whole("base", BASE, outside)
        )
        await self._teach_all(examine=True)

    async def _headline(self) -> None:
        wishes = "\n".join(f"- {wish.words}" for wish in self._cases.wishes)
        memory = f"You are a helpful assistant. Follow what this user has asked of you:\n{wishes}"
        await asyncio.gather(self._inside("end", MODEL, self._cases.wishes), self._general("end", MODEL))
        await asyncio.gather(
            self._inside("memory", BASE, self._cases.wishes, system=memory), self._general("base", BASE)
        )

    async def _weights(self) -> None:
        model, near = await self._weights_alone(), [each for wish in self._cases.wishes for each in wish.near]
        await asyncio.gather(
            self._inside("end weights", model, self._cases.wishes),
            self._whole("end weights", model, near),
            self._whole("base", BASE, near),
        )

    async def _facts(self) -> None:
        facts = self._cases.facts
        for fact in facts:
            await self._say(f"fact {fact.answer}", [fact])
        await self._journal.once("trained facts", self._train)
        questions = [question for fact in facts for question in fact.questions]
        await asyncio.gather(*(self._ask("facts", MODEL, question, SHORT) for question in questions))

    async def _drop(self) -> None:
        if (name := await self._journal.once("dropped", self._choose_one_to_drop)) is None:
            return
        [dropped] = [wish for wish in self._cases.wishes if wish.name == name]
        others = [wish for wish in self._cases.wishes if wish is not dropped]

        async def examine(stage: str) -> None:
            await asyncio.gather(
                self._inside(stage, MODEL, [dropped]), self._inside(stage, MODEL, others, STILL_HELD)
            )

        async def drop() -> Json:
            for lesson in self._journal[f"drawn {name}"]:
                await self._chat.call("DELETE", f"/api/lessons/{lesson['id']}")
            return await self._train()

        await asyncio.gather(examine("end"), self._inside("base", BASE, [dropped]))
        await self._journal.once("trained drop", drop)
        await examine("dropped")

    async def _retry(self) -> None:
        retry = self._cases.retry
        tools = [retry.tool.schema_as(retry.name)]

        async def examine(stage: str) -> None:
            await asyncio.gather(
                *(self._ask(stage, MODEL, each, CALL_TOKENS, tools=tools) for each in retry.new)
            )

        await examine("before retry")
        await self._chat.call("POST", "/api/pause")
        for request in retry.teaching:
            await self._journal.once(f"retried {request}", partial(self._use_tool, request, tools))
        await self._loop.wait_for_the_judge()
        await self._journal.once("trained retry", self._train)
        await examine("after retry")

    # Saying things

    async def _teach_all(self, *, examine: bool) -> None:
        """Each wish follows two one-off edits, and is trained before the next is said."""
        journal = self._journal
        if "taught" in journal:
            return
        for n, (edits, wish) in enumerate(self._script):
            await self._say(f"edits {n}", edits)
            await self._say(wish.name, [wish])
            if examine:
                await self._inside("notes", MODEL, [wish])
            trained = await journal.once(f"trained {wish.name}", self._train)
            states = [lesson["state"] for lesson in trained["lessons"]]
            _progress(f"  {n + 1} {wish.name}: {trained['seconds']:.0f} s, {', '.join(states)}")
            if examine:
                model, stage = await self._weights_alone(), f"weights {wish.name}"
                await asyncio.gather(
                    self._inside(stage, model, [wish]), self._whole(stage, model, self._cases.outside(wish))
                )
        journal.record("taught", {"lessons": await self._loop.lessons()})

    async def _say(self, name: str, sayings: Sequence[Saying]) -> None:
        """Say each once, with training paused, and record the lessons that came of them."""

        async def speak() -> float | None:
            await self._chat.call("POST", "/api/pause")
            if not isinstance(wish := sayings[0], Wish):
                await asyncio.gather(*[await self._start_saying(saying) for saying in sayings])
                return None
            without_note = await self._prompt_tokens(wish.request)
            said, started = await self._start_saying(wish), time.monotonic()
            while (seconds := time.monotonic() - started) < NOTE_PATIENCE_S:
                if await self._prompt_tokens(wish.request) > without_note:
                    seconds = time.monotonic() - started
                    break
                await asyncio.sleep(0.1)
            await said
            return seconds if seconds < NOTE_PATIENCE_S else None

        async def drawn() -> list[Json]:
            await self._loop.wait_for_the_judge()
            return [lesson for lesson in await self._loop.lessons() if lesson["id"] not in known]

        async def ids() -> list[str]:
            return [lesson["id"] for lesson in await self._loop.lessons()]

        known = await self._journal.once(f"before {name}", ids)
        await self._journal.once(f"said {name}", speak)
        await self._journal.once(f"drawn {name}", drawn)

    async def _start_saying(self, saying: Saying) -> asyncio.Task[Json]:
        """Hold a conversation up to the person's words. The task is the request that delivers those."""
        session = uuid.uuid4().hex
        if saying.first_message:
            messages = [user(f"{saying.words}\n\n{saying.request}")]
        else:
            messages = [user(saying.request)]
            reply = await self._complete(MODEL, messages, CHAT_TOKENS, session_id=session)
            messages += [reply["message"], user(saying.words)]
        return asyncio.create_task(self._complete(MODEL, messages, 8, session_id=session, session_done=True))

    async def _use_tool(self, request: str, tools: list[Json]) -> Json:
        """Answer the model's calls as the tool would. Only its own are captured, so none is scripted.

        A small model gives up after an error. So it is asked again, and at last told the right value.
        """
        retry, messages = self._cases.retry, [user(request)]
        fields = {"tools": tools, "session_id": uuid.uuid4().hex}
        told = f'Call {retry.name} with {retry.tool.argument} set to "{retry.teaching[request]}".'
        nudges = chain(["Please try again."], repeat(told))
        arguments, worked = [], False
        while len(arguments) <= RETRIES and not worked:
            message = (await self._complete(MODEL, messages, CALL_TOKENS, **fields))["message"]
            if (argument := argument_of(message, retry.name, retry.tool.argument)) is None:
                messages += [message, user(next(nudges))]
            else:
                worked = bool(re.fullmatch(retry.accepts, argument))
                result = {"role": "tool", "content": retry.result if worked else retry.error}
                messages += [
                    message,
                    *(result | {"tool_call_id": call["id"]} for call in message["tool_calls"]),
                ]
            arguments.append(argument)
        await self._complete(MODEL, messages, 8, session_done=True, **fields)
        return {"arguments": arguments, "fixed": worked and len(arguments) > 1, "messages": messages}

    # The loop's state

    async def _choose_one_to_drop(self) -> str | None:
        """The first conditional wish that the weights hold, or else the first that is noted."""
        states = {lesson["id"]: lesson["state"] for lesson in await self._loop.lessons()}
        for state in ("learned", "noted"):
            for wish in self._cases.conditional:
                if state in [states.get(lesson["id"]) for lesson in self._journal[f"drawn {wish.name}"]]:
                    return wish.name
        return None

    async def _weights_alone(self) -> str:
        return f"{MODEL}@{(await self._loop.status())['version']}"

    async def _prompt_tokens(self, request: str) -> int:
        """The length of the prompt that a request would get now, which a note adds to."""
        body = {"model": MODEL, "messages": [user(request)]}
        return (await self._chat.call("POST", "/v1/messages/count_tokens", body))["input_tokens"]

    async def _train(self) -> Json:
        started = time.monotonic()
        await self._chat.call("POST", "/api/resume")
        await self._loop.wait_for_learning(finish=False)
        seconds = round(time.monotonic() - started, 1)
        return {
            "seconds": seconds,
            "model": await self._weights_alone(),
            "lessons": await self._loop.lessons(),
        }

    # Asking

    async def _inside(
        self, stage: str, model: str, wishes: Sequence[Wish], first: int | None = None, system: str = ""
    ) -> None:
        """Ask the requests in the scope of each wish, or the `first` of them."""

        async def ask(request: str, key: str, rule: Rule) -> Json:
            messages = [{"role": "system", "content": system}] * bool(system) + [user(request)]
            reply = await self._side(model, messages, LONG if rule.needs_the_end else SHORT)
            if reply["cut"] and not rule.needs_the_end and not rule.is_broken_by(text := text_of(reply)):
                has_passed = (rule.starts_with or rule.language) and answers(request, text, key)
                return reply if has_passed else await self._side(model, messages, LONG)
            return reply

        await asyncio.gather(
            *(
                self._journal_of(stage).once(f"{stage}: {request}", partial(ask, request, key, wish.rule))
                for wish in wishes
                for request, key in list(wish.inside.items())[:first]
            )
        )

    async def _general(self, stage: str, model: str) -> None:
        """Greedy, so that a difference from the base is not one of sampling."""
        general, stage = self._cases.general, f"{stage} general"
        tools = [tool.schema_as(name) for name, tool in general.tools.items()]
        texts = [*general.questions, *general.writing, *general.problems]
        await asyncio.gather(
            *(self._ask(stage, model, each, LONG, temperature=0) for each in texts),
            *(
                self._ask(stage, model, each, CALL_TOKENS, temperature=0, tools=tools)
                for each in general.calls
            ),
        )

    async def _whole(self, stage: str, model: str, requests: Iterable[str]) -> None:
        await asyncio.gather(*(self._ask(stage, model, request, LONG) for request in requests))

    async def _ask(self, stage: str, model: str, request: str, max_tokens: int, **fields: object) -> None:
        ask = partial(self._side, model, [user(request)], max_tokens, **fields)
        await self._journal_of(stage).once(f"{stage}: {request}", ask)

    def _journal_of(self, stage: str) -> Journal:
        return self._base if stage.startswith("base") else self._journal

    async def _side(self, model: str, messages: list[Message], max_tokens: int, **fields: object) -> Json:
        return await self._complete(model, messages, max_tokens, turn_type="side", **fields)

    async def _complete(self, model: str, messages: list[Message], max_tokens: int, **fields: object) -> Json:
        seed = random.Random(f"{self._seed} {len(messages)} {messages[-1]['content']}").getrandbits(31)
        body = {"model": model, "messages": messages, "max_tokens": max_tokens, "seed": seed} | fields
        async with self._slots:
            answer = await self._chat.call("POST", "/v1/chat/completions", body)
        [choice] = answer["choices"]
        return {"model": model, "message": choice["message"], "cut": choice["finish_reason"] == "length"}


def text_of(reply: Json) -> str:
    return reply["message"].get("content") or ""


def argument_of(message: Message, tool: str, name: str) -> str | None:
    """The argument of the message's first call, or None unless it calls `tool`."""
    calls = [call["function"] for call in message.get("tool_calls") or []]
    if not calls or calls[0]["name"] != tool:
        return None
    return str(json.loads(calls[0]["arguments"]).get(name, ""))


def _progress(line: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {line}", flush=True)
