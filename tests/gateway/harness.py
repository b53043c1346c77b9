"""A real gateway on uvicorn, and the ways in which tests talk to it and look behind it."""

from contextlib import contextmanager

import anthropic
import httpx
import openai

from openclaw.config import Config
from openclaw.gateway.server import run_gateway
from openclaw.records import NextState, Version
from openclaw.store import Store, serial
from tests.support.background import in_background
from tests.support.loop import free_port
from tests.support.waiting import eventually

READ = {
    "name": "read",
    "description": "Read a file",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
}
TOOLS = [{"type": "function", "function": READ}]


def call_text(path):
    return f'<tool_call>\n{{"name": "read", "arguments": {{"path": "{path}"}}}}\n</tool_call>'


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def system(content):
    return {"role": "system", "content": content}


def history(*texts):
    return [(assistant if n % 2 else user)(text) for n, text in enumerate(texts)]


def gateway_config(data_dir, model, engine_url, **sections):
    settings = {
        "model": {"name": str(model)},
        "engine": {"url": engine_url},
        "gateway": {"port": free_port()},
    }
    merged = {name: settings.get(name, {}) | sections.get(name, {}) for name in settings | sections}
    return Config.model_validate(merged | {"data_dir": data_dir})


@contextmanager
def running(config, engine=None, *, wait=True):
    store = Store(config.data_dir, durable=False)
    with in_background(run_gateway(config)) as task:
        address = eventually(lambda: task.result() if task.done() else store.processes.find("gateway"))
        with httpx.Client(base_url=address.url, timeout=60, trust_env=False) as http:
            if wait:
                eventually(lambda: http.get("/healthz").is_success)
            yield Gateway(address.url, http, store, engine)


class Gateway:
    def __init__(self, url, http, store, engine):
        self.url, self.http, self.store, self.engine = url, http, store, engine

    def openai(self, key="none"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)

    def anthropic(self, key="none"):
        return anthropic.Anthropic(base_url=self.url, api_key=key, max_retries=0)

    def post(self, messages, headers=None, **fields):
        return self.http.post("/v1/chat/completions", json={"messages": messages, **fields}, headers=headers)

    def chat(self, messages, reply="Fine.", headers=None, **fields):
        """Have the engine give `reply`, and return the id of the turn."""
        self.engine.say(reply)
        response = self.post(messages, headers, **fields)
        assert response.status_code == 200, response.text
        return response.json()["id"]

    def status(self):
        return self.http.get("/api/status").json()

    def turn(self, turn_id):
        fields = self._unsealed(turn_id, "turn")
        return serial.to_turn(fields) if fields else self.sealed(turn_id).turn

    def sealed(self, turn_id):
        self.store.shards.seal()
        eventually(lambda: not self._unsealed(turn_id, "turn"))
        return self.store.reader.judged([turn_id])[0]

    def feedback(self):
        """The text of each next state that waits for the judge, by turn."""
        return {each.turn.turn_id: each.next_state.text for each in self.store.turns.awaiting_verdict(10**6)}

    def words_for_lessons(self):
        """Take all that waits to be read for lessons."""
        words = []
        while saying := self.store.lesson_queue.next():
            self.store.lesson_queue.finish(saying.job)
            words.append(saying.words)
        return words

    def next_state(self, turn_id):
        fields = self._unsealed(turn_id, "next_state")
        return fields and NextState(**fields)

    def publish(self):
        parent = self.store.versions.current()
        with self.store.versions.write_candidate(parent) as (name, _):
            pass
        self.store.versions.publish(Version(name, parent, 1, 0.0, "rl", 0, {}), [])
        return name

    def _unsealed(self, turn_id, column):
        return serial.loads(
            self.store.ledger.value(f"SELECT {column} FROM unsealed WHERE turn_id = ?", turn_id)
        )
