"""Does the store slow down as it grows, and what does an agent's turn take on disk?

python -m benchmarks.growth [--small 10000] [--large 100000]
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
import uuid
from array import array
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.stored_turns import MODEL, fill
from openclaw.codec import Codec
from openclaw.config.model import ModelConfig
from openclaw.gateway.bookkeeper import Bookkeeper
from openclaw.records import Message, Turn
from openclaw.store import Store, upkeep
from openclaw.store.forgetting import forget
from openclaw.store.replies import Mark
from tests.support.turns import add_judged, make_turn

ROUNDS = 200
BATCH = 8
AGENT_TURNS = 128
PROMPT_TOKENS = 14_000


def costs(store: Store, books: Bookkeeper, runner: asyncio.Runner) -> dict[str, Callable[[], object]]:
    for _ in range(BATCH):
        add_judged(store)
    session_id = store.ledger.value("SELECT session_id FROM turns WHERE seq = 1")

    def capture() -> None:
        name = uuid.uuid4()
        mark = Mark(name.bytes[:8], name.bytes[8:], None)
        runner.run(books.capture(make_turn(session_id=name.hex), name.hex, mark, None))

    def start() -> None:
        """What the gateway asks of the store before it serves, and its first chores."""
        opened = Store(store.data_dir, durable=False)
        opened.shards.reconcile()
        Bookkeeper(opened).close()
        opened.sessions.expire(3600)
        upkeep.step(opened, turn_days=365)

    return {
        "capture": capture,
        "start-up": start,
        "next batch": lambda: store.turns.batch_due(BATCH, 20) and store.turns.ready(BATCH),
        "one session": lambda: store.sessions.turns(session_id),
    }


def compare(folder: Path, sizes: tuple[int, int]) -> None:
    """The two stores take turns, so that whatever else the machine does weighs on both alike."""
    small, large = stores = [fill(folder / str(size), size) for size in sizes]
    with asyncio.Runner() as runner, closing(Bookkeeper(small)) as one, closing(Bookkeeper(large)) as two:
        works = costs(small, one, runner), costs(large, two, runner)
        print(f"{'median':<14}{sizes[0]:>12,}{sizes[1]:>12,}   ratio")
        for name in works[0]:
            rounds = [[_seconds(work[name]) for work in works] for _ in range(ROUNDS)]
            less, more = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:<14}{less * 1e3:>9.2f} ms{more * 1e3:>9.2f} ms{more / less:>8.2f}")
    for store, size in zip(stores, sizes, strict=True):
        session_id = store.ledger.value("SELECT session_id FROM turns WHERE seq = 1")
        seconds = _seconds(lambda: forget(store, session_id=session_id))  # noqa: B023
        ledger = Store.ledger_path(store.data_dir).stat().st_size
        print(f"At {size:,}: `forget` takes {seconds:.2f} s, and the ledger {ledger // size} bytes a turn.")


def weigh(folder: Path) -> None:
    store, tokens = Store(folder, durable=False), []
    for turn in _agent_turns(Codec.load(ModelConfig(name=MODEL))):
        tokens.append(len(add_judged(store, turn).prompt_ids))
    sealed = _shard_bytes(store)
    while upkeep.compact(store, quiet_s=0):
        pass
    merged = _shard_bytes(store)
    print(
        f"An agent's turn ({statistics.mean(tokens):,.0f} prompt tokens, 12 tools, 200 reply tokens) takes "
        f"{sealed // AGENT_TURNS:,} bytes when sealed, and {merged // AGENT_TURNS:,} after compaction."
    )


def _agent_turns(codec: Codec) -> Iterator[Turn]:
    """Sessions of eight turns, whose prompts differ in one line. The words are drawn from our docs."""
    chance = random.Random(0)
    words = " ".join(path.read_text() for path in sorted(Path(__file__).parents[1].glob("docs/*.md"))).split()

    def text(tokens: int) -> str:
        return codec.decode(codec.encode_text(" ".join(chance.choices(words, k=tokens)))[:tokens])

    tools = [
        {"type": "function", "function": {"name": f"tool_{n}", "description": text(180), "parameters": {}}}
        for n in range(12)
    ]
    opening, closing_ = text(PROMPT_TOKENS - 5500), text(2000)
    for number in range(AGENT_TURNS):
        if number % 8 == 0:
            messages = [Message(role="system", content=f"{opening}\nsession={uuid.uuid4()}\n{closing_}")]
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


def _shard_bytes(store: Store) -> int:
    return sum(path.stat().st_size for path in store.shards.folder.rglob("*.arrow"))


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--large", type=int, default=100_000)
    sizes = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        weigh(Path(folder, "agent"))
        compare(Path(folder), (sizes.small, sizes.large))


if __name__ == "__main__":
    main()
