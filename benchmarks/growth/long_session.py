"""An agent's session of 300 turns against one of 30. Its prompts hold about seventy times as much text.

Each session is the only one of a gateway, which runs in a process of its own on a scripted engine.
"""

import os
import random
import re
import statistics
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from benchmarks.figure import Figure
from benchmarks.growth.compare import SAME, median_ms
from benchmarks.processes import apart
from openclaw.cli.sessions import sessions
from openclaw.model.hub import model_folder
from openclaw.observe.conversations import PAGE
from openclaw.records import Message, Turn
from openclaw.store import Store, upkeep
from tests.support.loop import Loop, running
from tests.support.models import GRANITE
from tests.support.scripted_engine import ScriptedEngine
from tests.support.turns import add_judged, make_turn

TURNS = (300, 30)
ROUNDS = 20
LIMIT_MS = 200
_SESSION = "/api/sessions/session"


def reading(folder: Path) -> Iterator[Figure]:
    folders = [folder / str(turns) for turns in TURNS]
    for each, turns in zip(folders, TURNS, strict=True):
        _fill(Store(each / "data", durable=False), turns)
    engine = ScriptedEngine(model_folder(GRANITE, weights=False))
    engine.answer = lambda body: "Fine."
    with engine.serving() as url, ExitStack() as stack:
        settings = f"model.name={GRANITE}", f"engine.url={url}"
        loops = [stack.enter_context(running("capture", each, *settings)) for each in folders]
        yield from _pages(loops)
        yield from _summaries(loops)
    for name, as_json in [("`sessions --session`", False), ("`sessions --session --json`", True)]:
        seconds, peaks = zip(*(apart(_command, each / "data", as_json) for each in folders), strict=True)
        yield Figure(f"{name}: CPU time", *seconds, "s")
        yield Figure(f"{name}: peak memory", *peaks, "MB", at_most=2)


def _pages(loops: list[Loop]) -> Iterator[Figure]:
    first = [partial(_download, loop, f"{_SESSION}/transcript") for loop in loops]
    last = [
        partial(_download, loop, f"{_SESSION}/transcript?offset={turns - PAGE}")
        for loop, turns in zip(loops, TURNS, strict=True)
    ]
    yield Figure("Opening a session in the dashboard", *median_ms(*first, ROUNDS), "ms", limit=LIMIT_MS)
    yield Figure("Its last page", *median_ms(*last, ROUNDS), "ms", limit=LIMIT_MS)
    yield Figure("The size of that page", *(page() / 1e3 for page in last), "KB", at_most=SAME)


def _summaries(loops: list[Loop]) -> Iterator[Figure]:
    downloads = [partial(_download, loop, f"{_SESSION}/summary") for loop in loops]
    sizes = [download() / 1e6 for download in downloads]
    yield Figure("The summary's size", *sizes, "MB")
    times = (ms / size for ms, size in zip(median_ms(*downloads, 3), sizes, strict=True))
    yield Figure("The summary's time for each MB", *times, "ms", at_most=SAME)
    peaks = (_peak_mb(loop.process_of("openclaw.gateway").pid) for loop in loops)
    yield Figure("The gateway's peak memory by then", *peaks, "MB", at_most=2)

    chat = partial(_chat_ms, loops[0])
    idle, meanwhile = [chat() for _ in range(ROUNDS)], []
    with ThreadPoolExecutor() as pool:
        download = pool.submit(downloads[0])
        while not download.done():
            meanwhile.append(chat())
    name = "Another chat during the long summary, against an idle gateway"
    yield Figure(name, statistics.median(meanwhile), statistics.median(idle), "ms")
    yield Figure("The slowest such chat", max(meanwhile), max(idle[1:]), "ms", limit=LIMIT_MS)


def _download(loop: Loop, path: str) -> int:
    """Returns the number of bytes."""
    with loop.http.stream("GET", path) as response:
        return sum(map(len, response.raise_for_status().iter_raw()))


def _chat_ms(loop: Loop) -> float:
    started = time.perf_counter()
    loop.chat([{"role": "user", "content": uuid.uuid4().hex}])
    return 1000 * (time.perf_counter() - started)


def _command(data_dir: Path, as_json: bool) -> tuple[float, float]:
    """CPU seconds, and peak MB."""
    started = time.process_time()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        sessions([f"data_dir={data_dir}"], session="session", as_json=as_json)
    return time.process_time() - started, _peak_mb(os.getpid())


def _peak_mb(pid: int) -> float:
    [kib] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) * 1024 / 1e6


def _fill(store: Store, turns: int) -> None:
    for turn in _tool_loop(store, turns):
        add_judged(store, turn, role="tool", seal=False)
    store.shards.seal()
    while upkeep.compact(store, quiet_s=0):
        pass


def _tool_loop(store: Store, turns: int) -> Iterator[Turn]:
    """After a system prompt of 12 KB, each turn reads a file of 1.3 KB. A token is four characters."""
    chance, words = random.Random(0), " ".join(topics.values()).split()
    messages, prompt_ids, parent_id = [], [], None

    def say(role: str, length: int, **more: object) -> Message:
        content = " ".join(chance.choices(words, k=length))[:length]
        prompt_ids.extend(chance.choices(range(50_000), k=length // 4))
        messages.append(Message(role=role, content=content, **more))
        return messages[-1]

    say("system", 12_000)
    request = say("user", 200)["content"]
    for number in range(turns):
        prompt = {"messages": list(messages), "prompt_ids": list(prompt_ids)}
        function = {"name": "read", "arguments": {"path": f"{number}.txt"}}
        reply = say(
            "assistant", 80, tool_calls=[{"id": f"call_{number}", "type": "function", "function": function}]
        )
        index = store.sessions.next_index("session")
        turn = make_turn(
            turn_index=index, parent_id=parent_id, request=request, request_index=1, reply=reply, **prompt
        )
        yield turn
        say("tool", 1300, tool_call_id=f"call_{number}")
        parent_id = turn.turn_id
