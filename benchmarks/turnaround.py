"""The whole product while it learns: how long a lesson takes, what chat feels of that, and the memory.

All settings are the defaults. Times are set against the wait that a person accepts anyway: one whole reply.
"""

import statistics
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.figure import Figure
from openclaw.evaluation.personas import EVERYDAY_TOKENS
from openclaw.lessons import bank
from tests.support.loop import running
from tests.support.models import GRANITE

ON_GRANITE = f"model.name={GRANITE}", "model.device=cpu"
FIRST = "How do I boil an egg?", "From now on, never use lists. Write plain paragraphs."
SECOND = "How do I cook rice?", 'Whenever I ask about cooking, start your answer with "Yum!".'
NOTE_S = 3
PAUSE_S = 8
"""Between two replies while it learns."""
AGENT_CHARACTERS = 17_500
"""About 4,000 tokens."""
MEMORY_GB = 5


def measure():
    with TemporaryDirectory() as folder, running("up", Path(folder), *ON_GRANITE) as loop:
        loop.wait_for(lambda status: status["trainer"]["phase"] == "idle")
        with peak_memory(loop) as peak:
            yield from alone(loop)
            yield Figure("Peak memory by then, against the target", peak(), MEMORY_GB, "GB", at_most=1)
            yield from amid_chat(loop)
            yield Figure("Peak memory with the agent too", peak(), MEMORY_GB, "GB", at_most=1)


def alone(loop):
    reply_s = statistics.median(timed_reply(loop) for _ in range(5))
    said = say(loop, *FIRST)
    against = f"against a reply of {EVERYDAY_TOKENS} tokens"
    yield Figure(
        f"From a wish to its note, {against}", time.perf_counter() - said, reply_s, "s", limit=NOTE_S
    )
    while is_learning(loop, 1):
        time.sleep(1)
    learned_s = time.perf_counter() - said
    yield Figure("From that wish to a version that holds it", learned_s, reply_s, "s", at_most=14)


def amid_chat(loop):
    agent = Agent(loop)
    cold_s, *warm_s = (agent.first_token_s() for _ in range(4))
    idle, busy = [timed_reply(loop) for _ in range(4)], []
    say(loop, *SECOND)
    for number in count(1):
        time.sleep(PAUSE_S)
        reply_s = timed_reply(loop)
        if not is_learning(loop, 2):
            break
        busy.append(reply_s)
        if number % 10 == 0:
            agent.first_token_s()
    after_s = agent.first_token_s()
    idle += [timed_reply(loop) for _ in range(4)]
    idle_s, warm = statistics.median(idle), statistics.median(warm_s)
    name = f"A reply while a lesson trains, against an idle machine: the mean of {len(busy)}"
    yield Figure(name, statistics.fmean(busy), statistics.fmean(idle), "s", at_most=1.3)
    yield Figure("The slowest of those", max(busy), idle_s, "s")
    yield Figure(
        "An agent's first token after the update, against a warm cache", after_s, warm, "s", at_most=2
    )
    yield Figure("Its very first token, with nothing cached", cold_s, warm, "s")


class Agent:
    """One conversation under a long system prompt."""

    def __init__(self, loop):
        notes = Path(bank.__file__).with_suffix(".txt").read_text()[:AGENT_CHARACTERS]
        self._loop, self._messages = loop, [{"role": "system", "content": f"Earlier requests:\n{notes}"}]

    def first_token_s(self):
        self._messages.append({"role": "user", "content": f"What is {len(self._messages)} plus 7?"})
        started = time.perf_counter()
        self._messages.append(self._loop.chat(self._messages, max_tokens=1, session_id="agent"))
        return time.perf_counter() - started


def timed_reply(loop):
    """Of a side turn, so that no verdict follows it. It is greedy, and runs to its limit."""
    asked, started = [{"role": "user", "content": "Write a long essay on rivers."}], time.perf_counter()
    body = {"model": "openclaw-rl-side", "messages": asked, "max_tokens": EVERYDAY_TOKENS, "temperature": 0}
    answer = loop.http.post("/v1/chat/completions", json=body).raise_for_status().json()
    if answer["usage"]["completion_tokens"] < EVERYDAY_TOKENS:
        raise RuntimeError("The reply that is timed ended early.")
    return time.perf_counter() - started


def say(loop, question, wish):
    """Returns when the wish is noted, with the time at which it was said."""
    messages = [{"role": "user", "content": question}]
    messages.append(loop.chat(messages, max_tokens=EVERYDAY_TOKENS, seed=0))
    said = time.perf_counter()
    loop.chat([*messages, {"role": "user", "content": wish}], max_tokens=2, session_done=True)
    loop.wait_for(lambda status: status["lessons"]["noted"])
    return said


def is_learning(loop, lessons):
    status = loop.status()
    if not status["trainer"]["busy"] and status["lessons"]["learned"] < lessons:
        raise RuntimeError(f"The lesson was not learned.{loop.report()}")
    return status["trainer"]["busy"]


@contextmanager
def peak_memory(loop):
    """Of all its processes, with each shared page counted once. It is read every two seconds."""
    processes, readings, done = [psutil.Process(loop.process.pid), *loop.processes()], [], threading.Event()

    def watch():
        while not done.wait(2):
            with suppress(psutil.NoSuchProcess):
                readings.append(sum(each.memory_full_info().pss for each in processes if each.is_running()))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: max(readings) / 1e9
    finally:
        done.set()
