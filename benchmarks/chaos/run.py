"""One chaos run, on the tiny model."""

import os
import random
import signal
import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import psutil

from benchmarks.chaos.audit import audit
from benchmarks.chaos.client import Client
from benchmarks.chaos.plan import COMMIT_POINTS, MODULES, lesson_kills, lives
from openclaw.records import OWNER_NAME
from openclaw.runtime.stages import failure_alert
from openclaw.store import Store
from openclaw.store.people import People
from tests.support.loop import Loop, alive, free_port, running
from tests.support.waiting import eventually

PASSES = 2
_OTHERS = ("second", "third")
_OWNERS_KEY = "the-owner-of-this-run"
# A random model cannot pass the gate. The engine must still reproduce each candidate before it serves.
_SETTINGS = [f"gateway.api_key={_OWNERS_KEY}", "gate.enabled=false", "retention.versions=100000"]
_ON_TURNS = ["opd", f"train.passes={PASSES}", "train.quiet_s=5"]
_ON_LESSONS = ["distill", "train.passes=1", "train.fresh_samples=3", "train.fresh_tokens=6"]
_OPENINGS = ["Ahoy", "Howdy", "Aloha", "Salve", "Behold", "Alas", "Hark", "Huzzah"]
"""An opening is a wish that even a random teacher can be steered to obey."""


class Chaos:
    def __init__(self, folder: Path, seed: int, *, short: bool) -> None:
        self._folder = folder
        self._lives = lives(seed, short=short)
        self._lesson_kills = lesson_kills(short=short)
        self._chance = random.Random(seed)
        self._port = free_port()
        self._tripwires = folder / "tripwires"
        self._tripwires.mkdir(parents=True)
        self._kills: Counter[str] = Counter()
        self._problems: list[str] = []
        people = People(Store(folder / "data"))
        keys = {name: people.add(name)[1] for name in _OTHERS} | {OWNER_NAME: _OWNERS_KEY}
        self.stores = {name: people.store(name) for name in keys}
        self._clients = [Client(f"http://127.0.0.1:{self._port}", *each, seed) for each in keys.items()]

    def run(self) -> dict:
        try:
            for kills in self._lives:
                with self._up(_ON_TURNS) as loop:
                    for kill in kills:
                        self._kill(loop, kill)
                    self._expect_the_end(loop, 1 if kills[-1] == "flow" else -signal.SIGKILL)
            with self._up(_ON_LESSONS) as loop:
                for n, (opening, kill) in enumerate(zip(_OPENINGS, self._lesson_kills, strict=False)):
                    self._teach(loop, self._clients[n // 2 % len(self._clients)], opening, kill)
                self._drain(loop)
                loop.stop(signal.SIGTERM)
                self._expect_the_end(loop, 0)
        finally:
            for client in self._clients:
                client.fall_silent()
            for client in self._clients:
                client.close()
        counts = [store.turns.counts() for store in self.stores.values()]
        return {
            "kills": self._kills.total(),
            "killed": dict(sorted(self._kills.items())),
            "requests": sum(len(client.asked) for client in self._clients),
            "received_whole": self._received(),
            "stored": sum(each.captured for each in counts),
            "trained": sum(each.trained for each in counts),
            "excluded": dict(sum((Counter(each.excluded) for each in counts), Counter())),
            "versions": {name: len(store.versions.all()) for name, store in self.stores.items()},
            "lessons": sum(len(client.wishes) for client in self._clients),
            "problems": [*self._problems, *self.audit(PASSES), *self._open_runs(loop)],
        }

    def audit(self, passes: int) -> list[str]:
        return [
            f"{client.name}: {problem}"
            for client in self._clients
            for problem in audit(self.stores[client.name], client, passes)
        ]

    def _up(self, method: list[str]):
        paths = [str(Path(__file__).with_name("tripwires")), os.getenv("PYTHONPATH")]
        env = {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "CHAOS_TRIPWIRES": str(self._tripwires)}
        return running("up", self._folder, f"gateway.port={self._port}", *method, *_SETTINGS, env=env)

    def _kill(self, loop: Loop, kill: str) -> None:
        if self._chance.random() < 0.6:  # otherwise it may hit while another process is starting again
            self._await_a_reply(loop)
        time.sleep(self._chance.uniform(0, 2))
        loop.processes()
        if kill in COMMIT_POINTS:
            (self._tripwires / kill).touch()
            _await(loop, lambda: not (self._tripwires / kill).exists())
        elif kill == "command":
            loop.process.kill()
        else:
            _await(loop, lambda: _killed(loop.process_of(MODULES[kill])))
        self._count(kill)

    def _count(self, kill: str) -> None:
        self._kills[kill] += 1
        print(f"{time.strftime('%H:%M:%S')} {self._kills.total():>3} {kill}", file=sys.stderr, flush=True)

    def _await_a_reply(self, loop: Loop) -> None:
        before = self._received()
        _await(loop, lambda: self._received() > before)

    def _received(self) -> int:
        return sum(len(client.received) for client in self._clients)

    def _teach(self, loop: Loop, client: Client, opening: str, kill: str) -> None:
        """Drop their last wish and say another, with a kill on the way. Waits until the trainer is done."""
        lessons, tripwire = self.stores[client.name].lessons, self._tripwires / kill
        tripwire.touch()
        for lesson in lessons.in_force():
            lessons.drop(lesson.id)
        client.wish_for(opening)
        _await(loop, lambda: not tripwire.exists())
        self._count(kill)
        _await(loop, lambda: any(opening in each.text for each in lessons.in_force()))
        _await(loop, lambda: not lessons.training_due())

    def _drain(self, loop: Loop) -> None:
        for client in self._clients:
            client.fall_silent()
        for client in self._clients:
            client.close_sessions()
        counters = [store.turns.counts for store in self.stores.values()]
        _await(loop, lambda: not any((counts := count()).waiting or counts.ready for count in counters))

    def _expect_the_end(self, loop: Loop, status: int) -> None:
        if loop.process.wait(300) != status:
            self._problems.append(f"`up` ended with status {loop.process.returncode}, not {status}")
        with suppress(AssertionError):
            eventually(lambda: not self._survivors(loop), 120)
        self._problems += [f"{process} was left behind" for process in self._survivors(loop)]

    def _survivors(self, loop: Loop) -> list[psutil.Process]:
        """By its environment, too, we know one that lost its parent before we saw it."""
        marked = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("CHAOS_TRIPWIRES") == str(self._tripwires)
        ]
        return alive({*marked, *loop.processes()})

    def _open_runs(self, loop: Loop) -> list[str]:
        with closing(sqlite3.connect(loop.data_dir / "prefect" / "prefect.db")) as database:
            runs = database.execute("SELECT name FROM flow_run WHERE state_type = 'RUNNING'").fetchall()
        return [f"Prefect shows {name} as running" for (name,) in runs]


def _await(loop: Loop, condition: Callable[[], object]) -> None:
    health = Store(loop.data_dir).health

    def checked() -> object:
        given_up = health.alerts().keys() & {failure_alert("trainer"), failure_alert("scorer")}
        assert not given_up, loop.report()
        return condition()

    loop.while_running(checked)


def _killed(process: psutil.Process | None) -> bool:
    with suppress(psutil.NoSuchProcess):
        if process:
            process.kill()
            eventually(lambda: not alive([process]))
            return True
    return False
