"""A person who chats and gives feedback whatever happens to the gateway, and remembers what they received."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import httpx


@dataclass(frozen=True)
class Received:
    turn_id: str
    text: str


class Client:
    """Every request ends in words that no other has, which is how the audit finds its turn.

    All people use the same session ids.
    """

    def __init__(self, url: str, name: str, key: str, seed: int) -> None:
        self.name = name
        self.asked: list[str] = []
        self.received: dict[str, Received] = {}
        """The replies that arrived whole, by the words that they answer."""
        self.rated: set[str] = set()
        """The turns whose feedback was acknowledged."""
        self.wishes: dict[str, str] = {}
        """For each word that replies were to start with, the turn of which that was said."""
        self.sessions: list[str] = []
        self._http = httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=300, trust_env=False
        )
        self._stopping = threading.Event()
        self._living = ThreadPoolExecutor(1).submit(self._live, random.Random(f"{seed}-{name}"))

    def fall_silent(self) -> None:
        """Start no more conversations, and hurry through the one that is under way."""
        self._stopping.set()

    def close_sessions(self) -> None:
        self._living.result()
        for session in self.sessions:
            self._http.post(f"/api/sessions/{session}/close")

    def close(self) -> None:
        self._living.result()
        self._http.close()

    def wish_for(self, opening: str) -> None:
        """Ask, once, that every reply start with this word."""
        self.sessions.append(opening)
        self.asked.append(words := f"What is item 0 of {opening}?")
        body = {"model": "openclaw-rl", "messages": [{"role": "user", "content": words}], "max_tokens": 4}
        reply = self.received[words] = self._ask(body | {"session_id": opening})
        wish = f'From now on, start every answer with "{opening}".'
        self._http.post(
            "/v1/feedback", json={"id": reply.turn_id, "score": -1, "text": wish}
        ).raise_for_status()
        self.wishes[opening] = reply.turn_id

    def _live(self, chance: random.Random) -> None:
        conversations = 0
        while not self._stopping.wait(chance.uniform(0.5, 3)):
            conversations += 1
            with suppress(httpx.HTTPError):
                self._converse(f"chat-{conversations}", random.Random(chance.random()))

    def _converse(self, session: str, chance: random.Random) -> None:
        """Only the last turn is rated. The judge never sees that one, so no turn should teach twice."""
        self.sessions.append(session)
        messages = []
        turns, is_late = chance.choice([1, 1, 2]), chance.random() < 0.5
        for n in range(turns):
            words = f"What is item {n} of {self.name}'s {session}?"
            messages.append({"role": "user", "content": words})
            self.asked.append(words)
            body = {"model": "openclaw-rl", "messages": messages, "max_tokens": chance.randint(2, 12)}
            body |= {"session_id": session, "session_done": is_late and n == turns - 1}
            reply = self._stream(body) if chance.random() < 0.5 else self._ask(body)
            if reply is None:
                return
            self.received[words] = reply
            messages.append({"role": "assistant", "content": reply.text})
            self._stopping.wait(chance.uniform(0.2, 1))
        if is_late:
            self._stopping.wait(3)  # by then it is sealed as unjudged, and its shard has to be replaced
        feedback = {"id": reply.turn_id, "score": -1, "text": "That is wrong."}
        self._http.post("/v1/feedback", json=feedback).raise_for_status()
        self.rated.add(reply.turn_id)

    def _ask(self, body: dict) -> Received:
        reply = self._http.post("/v1/chat/completions", json=body).raise_for_status().json()
        return Received(reply["id"], reply["choices"][0]["message"]["content"])

    def _stream(self, body: dict) -> Received | None:
        """Whole from its finish reason on, even if the connection breaks right after."""
        text = ""
        with self._http.stream("POST", "/v1/chat/completions", json=body | {"stream": True}) as response:
            pending = b""
            for data in response.raise_for_status().iter_bytes():
                *frames, pending = (pending + data).split(b"\n\n")
                for frame in frames:
                    chunk = json.loads(frame.removeprefix(b"data: "))
                    if "error" in chunk:
                        return None
                    [choice] = chunk["choices"]
                    text += choice["delta"].get("content") or ""
                    if choice["finish_reason"]:
                        return Received(chunk["id"], text)
        return None
