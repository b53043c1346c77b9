"""What a turn takes on disk."""

import random
from array import array
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

from benchmarks.figure import Figure
from openclaw.config.serving import ModelConfig
from openclaw.model.codec import Codec
from openclaw.records import Message, Turn
from openclaw.store import Store, serial, upkeep
from tests.support.models import GRANITE
from tests.support.turns import add_judged, make_turn

TURNS = 128
PROMPT_TOKENS = 14_000
LIMIT_KB = 8


def ledger_rows(small: Store, large: Store) -> Figure:
    ours, baseline = (
        Store.ledger_path(store.data_dir).stat().st_size / store.turns.counts().captured / 1000
        for store in (large, small)
    )
    return Figure("A turn's rows in the ledger", ours, baseline, "KB")


def agent_turns(data_dir: Path) -> Iterator[Figure]:
    store = Store(data_dir, durable=False)
    turns = _agent_turns(Codec.load(ModelConfig(name=GRANITE)))
    as_json = sum(len(serial.dumps(add_judged(store, turn))) for turn in turns) / TURNS / 1000
    yield Figure("An agent's turn when sealed, against plain JSON", _kb_a_turn(store), as_json, "KB")
    while upkeep.compact(store, quiet_s=0):
        pass
    name = "An agent's turn after compaction, against plain JSON"
    yield Figure(name, _kb_a_turn(store), as_json, "KB", limit=LIMIT_KB)


def _agent_turns(codec: Codec) -> Iterator[Turn]:
    """Sessions of eight turns, whose prompts differ in one line.

    The words are drawn at random from Python's language reference, so they compress less than prose does.
    """
    chance = random.Random(0)
    words = " ".join(topics.values()).split()

    def text(tokens: int) -> str:
        return codec.decode(codec.encode_text(" ".join(chance.choices(words, k=tokens)))[:tokens])

    tools = [
        {"type": "function", "function": {"name": f"tool_{n}", "description": text(180), "parameters": {}}}
        for n in range(12)
    ]
    opening, closing = text(PROMPT_TOKENS - 5500), text(2000)
    for number in range(TURNS):
        if number % 8 == 0:
            prompt = f"{opening}\nsession={chance.getrandbits(128):032x}\n{closing}"
            messages = [Message(role="system", content=prompt)]
        request, reply = text(100), Message(role="assistant", content=text(200))
        messages = [*messages, Message(role="user", content=request)]
        reply_ids = codec.encode_text(reply["content"])
        yield make_turn(
            prompt_ids=codec.encode_prompt(messages, tools),
            response_ids=reply_ids,
            response_logprobs=array("f", (-chance.expovariate(1) for _ in reply_ids)).tolist(),
            messages=messages,
            tools=tools,
            request=request,
            raw_reply=reply["content"],
            reply=reply,
        )
        messages = [*messages, reply]


def _kb_a_turn(store: Store) -> float:
    return sum(path.stat().st_size for path in store.shards.folder.rglob("*.arrow")) / TURNS / 1000
