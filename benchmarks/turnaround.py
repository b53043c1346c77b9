"""From saying a wish to its note, and to the first reply of a version that holds it, and the whole demo.

All have the default settings. The baseline is the wait that the person accepts anyway: one whole reply.
"""

import json
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.figure import Figure
from openclaw.evaluation.personas import EVERYDAY_TOKENS
from tests.support.loop import cli, free_port, running
from tests.support.models import GRANITE

ON_GRANITE = f"model.name={GRANITE}", "model.device=cpu"
WISHES = {
    "How do I boil an egg?": "From now on, never use lists. Write plain paragraphs.",
    "Who was Julius Caesar?": "Whenever I ask about history, answer in French.",
}
STAGES = ("drawing and noting", "examples, training and the gate", "first token")
NOTE_S = 3
DEMO_S = 420


def measure():
    with TemporaryDirectory() as folder, running("up", Path(folder), *ON_GRANITE) as loop:
        loop.wait_for(lambda status: status["trainer"]["phase"] == "idle")
        (reply_s, first), (_, second) = (teach(loop, *each) for each in WISHES.items())
    against = f"against a reply of {EVERYDAY_TOKENS} tokens"
    yield Figure(f"From the first wish to its note, {against}", first[0], reply_s, "s", limit=NOTE_S)
    yield Figure("From that wish to a version that holds it", sum(first), reply_s, "s")
    yield Figure("From the next, with one earlier lesson to keep", sum(second), reply_s, "s")
    for stage, seconds in zip(STAGES, second, strict=True):
        yield Figure(f"– of which {stage}", seconds, sum(second), "s")
    yield Figure(f"`openclaw-rl demo`, {against}", demo(), reply_s, "s", limit=DEMO_S)


def teach(loop, question, wish):
    """The seconds that a reply took, and then those of each stage."""
    learned, messages = loop.status()["lessons"]["learned"], [{"role": "user", "content": question}]
    asked = time.perf_counter()
    messages.append(loop.chat(messages, max_tokens=EVERYDAY_TOKENS, seed=0))
    moments = [time.perf_counter()]
    loop.chat([*messages, {"role": "user", "content": wish}], max_tokens=2, session_done=True)
    for reached in (lambda status: status["lessons"]["noted"], lambda status: not status["trainer"]["busy"]):
        status = loop.wait_for(reached)
        moments.append(time.perf_counter())
    if status["lessons"]["learned"] == learned:
        raise RuntimeError(f"Nothing was learned. {status['summary']}")
    loop.chat([{"role": "user", "content": "How do I cook pasta?"}], model="openclaw-rl-side", max_tokens=1)
    return moments[0] - asked, [end - start for start, end in pairwise([*moments, time.perf_counter()])]


def demo():
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        done = cli("demo", "--json", *ON_GRANITE, f"gateway.port={free_port()}", cwd=folder, timeout_s=3600)
        seconds = time.perf_counter() - started
    if done.returncode or json.loads(done.stdout)["after"]["pass_rate"] < 0.8:
        raise RuntimeError(f"The demo did not learn.\n{done.stderr}")
    return seconds
