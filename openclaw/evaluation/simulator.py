"""A simulated person, who knows the gateway only as any client does: by its URL."""

import asyncio
import random
import uuid
from dataclasses import dataclass

import httpx

from openclaw.errors import UserError
from openclaw.evaluation.personas import PRAISE, Persona, Question
from openclaw.records import Json

REPLY_TOKENS = 80
_PARTING_TOKENS = 8
"""The person has said what they think, and does not stay to read the answer to that."""


@dataclass(frozen=True)
class Exchange:
    question: str
    reply: str
    liked: bool
    answered: bool

    @property
    def passed(self) -> bool:
        return self.liked and self.answered


class Simulator:
    def __init__(self, gateway: httpx.AsyncClient, persona: Persona, seed: int) -> None:
        self._gateway = gateway
        self._persona = persona
        self._seed = seed

    async def examine(self, questions: list[Question]) -> list[Exchange]:
        """Ask as side turns, which are never trained on."""
        return await asyncio.gather(
            *(self._ask(question, model="openclaw-rl-side") for question in questions)
        )

    async def converse(self, question: Question, number: int) -> tuple[Exchange, str]:
        """Ask, and say what the person thinks of the reply's style. Returns those words too."""
        session = {"model": "openclaw-rl", "session_id": f"demo-{uuid.uuid4().hex}"}
        exchange = await self._ask(question, **session)
        words = PRAISE if exchange.liked else self._persona.complaints
        answer = words[number % len(words)]
        messages = [
            {"role": "user", "content": question.text},
            {"role": "assistant", "content": exchange.reply},
            {"role": "user", "content": answer},
        ]
        await self._chat(
            {"messages": messages, "max_tokens": _PARTING_TOKENS, "session_done": True, **session}
        )
        return exchange, answer

    async def _ask(self, question: Question, **fields: str) -> Exchange:
        seed = random.Random(f"{self._seed} {question.text}").getrandbits(31)
        messages = [{"role": "user", "content": question.text}]
        reply = await self._chat({"messages": messages, "max_tokens": REPLY_TOKENS, "seed": seed, **fields})
        return Exchange(question.text, reply, self._persona.likes(reply), question.is_answered_by(reply))

    async def _chat(self, body: Json) -> str:
        response = await self._gateway.post("/v1/chat/completions", json=body)
        if response.is_error:
            raise UserError(f"The gateway answered {response.status_code}: {response.text[:300]}")
        return str(response.json()["choices"][0]["message"]["content"] or "")
