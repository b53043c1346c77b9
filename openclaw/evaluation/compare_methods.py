"""Compare training methods by how soon each learns a simulated person's preference.

Each combination of method, persona and seed is a trial on a fresh adapter. Finished trials are kept on disk,
so an interrupted comparison goes on where it stopped.
"""

import asyncio
import hashlib
import itertools
import json
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

from openclaw.config import Config, load_config
from openclaw.errors import UserError
from openclaw.evaluation.personas import load_personas
from openclaw.evaluation.problems import Problem, load_problems
from openclaw.evaluation.reports import Archive, mean_interval, rate_interval
from openclaw.evaluation.scenario import ADAPTED_AFTER, Conversation, Scenario, Simulator, has_adapted
from openclaw.evaluation.servers import Server, connect, scratch_gateway, simulator_server
from openclaw.evaluation.subjects import LearningLoop, PromptMemory, Subject
from openclaw.records import BASE, Exclusion, Json
from openclaw.runtime.environment import hide
from openclaw.runtime.stages import CHAT, LOOP
from openclaw.store import Store

MEMORY = "memory"
"""The prompt-memory baseline, among the names of methods."""

# The settings that go into a trial's key, as Pydantic's `include` and `exclude` take them.
_LEARNING: dict[str, Any] = {"train": True, "gate": True, "judge": True, "teacher": True, "lessons": True}
_SAMPLING: dict[str, Any] = {"model": True, "gateway": {"temperature"}, "engine": {"kind", "url"}}
_TEACHING: dict[str, Any] = {"eval": {"conversations", "turns", "simulator_url", "simulator_model"}}
_NO_EFFECT = {section: {"api_key", "gpus", "concurrency", "timeout_s"} for section in _LEARNING}


@dataclass(frozen=True)
class Trial:
    """One method learns one persona's preference, under one seed."""

    method: str
    """As it was written in `eval.methods`."""
    config: Config
    scenario: Scenario
    problems: list[Problem]
    """Held out, for task accuracy."""

    @property
    def trains(self) -> bool:
        return self.method.split()[0] != MEMORY

    @property
    def title(self) -> str:
        return f"{self.method}, {self.scenario.persona.name}, seed {self.scenario.seed}"

    @cached_property
    def key(self) -> str:
        """A digest of all that can change the result, under which the finished trial is kept."""
        return self._digest(_SAMPLING | _TEACHING | (_LEARNING if self.trains else {}))

    async def run(
        self, gateway: Server, simulator: Server | None, archive: Archive, say: Callable[[Json], None]
    ) -> Json:
        """Test the base model, teach it, and test it again. `say` gets the lines of progress."""
        started, scenario, settings = time.monotonic(), self.scenario, self.config.eval
        async with AsyncExitStack() as stack:
            chat = await stack.enter_async_context(connect(gateway))
            if simulator:
                simulator_chat = await stack.enter_async_context(connect(simulator))
                model = settings.simulator_model if simulator.external else f"openclaw-rl@{BASE}"
                scenario = replace(scenario, simulator=Simulator(simulator_chat, model, scenario.seed))
            subject = LearningLoop(chat) if self.trains else PromptMemory(chat)

            base_key = self._digest(_SAMPLING)  # the same for every method, so it is measured once
            if (before := archive.load_run(base_key)) is None:
                archive.keep_run(base_key, before := await self._examine(subject))
            say({"line": f"    Before: {_score_line(before)}", "style": "dim"})
            held = []
            async for conversation in scenario.teach(subject, settings.conversations):
                held.append(conversation)
                say({"line": conversation.line})
            after = await self._examine(subject)
            say({"line": f"    After:  {_score_line(after)}", "style": "dim"})
            turns = (await subject.status())["turns"] if isinstance(subject, LearningLoop) else None
        return {
            "title": self.title,
            "figures": _figures(held, turns) | {"seconds": round(time.monotonic() - started)},
            "before": before,
            "after": after,
            "conversations": [asdict(conversation) for conversation in held],
        }

    async def _examine(self, subject: Subject) -> Json:
        exchanges = await self.scenario.examine(subject)
        return {
            "held_out": [each.passed for each in exchanges],
            "liked": [each.liked for each in exchanges],
            "answered": [each.answered for each in exchanges],
            "accuracy": await subject.solves(self.problems, self.scenario.max_tokens, self.scenario.seed),
            "replies": [each.reply for each in exchanges],
        }

    def _digest(self, settings: dict[str, Any]) -> str:
        scenario = self.scenario
        parts = [
            version("openclaw-rl"),
            self.config.model_dump(mode="json", include=settings, exclude=_NO_EFFECT),
            scenario.persona.model_dump(mode="json"),
            repr((scenario.questions, self.problems, scenario.seed, scenario.max_tokens)),
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def _figures(held: list[Conversation], turns: Json | None) -> Json:
    return {
        "conversations": len(held),
        "adapted": has_adapted(held),
        "first_replies_passed": [conversation.first.passed for conversation in held],
        "complaints": sum(len(conversation.complaints) for conversation in held),
        "turns_trained": turns["trained"] if turns else 0,
        "turns_rejected": turns["excluded"].get(Exclusion.REJECTED, 0) if turns else 0,
    }


def _score_line(marks: Json) -> str:
    passed, solved = marks["held_out"], marks["accuracy"]
    return (
        f"{sum(passed)} of {len(passed)} held-out replies pass, {sum(solved)} of {len(solved)} problems right"
    )


class MethodComparison:
    """All the trials. The constructor checks the settings and files, and starts no process.

    It takes a command's arguments rather than a `Config`, because each method is a further layer on them.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self._config = config = load_config(arguments)
        self._archive = Archive(config.data_dir)
        settings = config.eval
        entries = [" ".join(entry.split()) for entry in settings.methods if entry.strip()]
        if not any(entry.split()[0] == MEMORY for entry in entries):
            entries.append(MEMORY)
        configs = {entry: _config_of(entry, arguments) for entry in entries}
        problems = load_problems(settings.problems, settings.held_out)
        self.trials: dict[str, Trial] = {}
        """By title."""
        for persona in load_personas(settings.personas or ("prose",)):
            questions = persona.asks(problems, settings.held_out)
            if not questions.practice:
                raise UserError(
                    f"All {len(problems.held_out)} problems are held out, so {persona.name} has none to "
                    "practise on. Lower eval.held_out, or give more in eval.problems."
                )
            for entry, seed in itertools.product(configs, settings.seeds):
                scenario = Scenario(persona, questions, seed, settings.turns, settings.max_tokens)
                trial = Trial(entry, _seeded(configs[entry], seed), scenario, problems.held_out)
                self.trials[trial.title] = trial

    @contextmanager
    def open(self) -> Iterator[Server | None]:
        """Lock and empty the scratch folder. Yields the simulator's server, if a trial will need one."""
        store = Store(self._config.data_dir)
        if store.processes.is_held("comparison"):
            raise UserError(
                f"Another comparison of methods is running on {store.data_dir}. Set another data_dir."
            )
        with store.processes.hold("comparison"):
            shutil.rmtree(self._archive.scratch, ignore_errors=True)  # what a failure or a kill left
            is_done = all(self._archive.load_run(trial.key) for trial in self.trials.values())
            with (
                nullcontext() if is_done else simulator_server(self._config, self._archive.scratch) as server
            ):
                yield server

    def run(self, trial: Trial, simulator: Server | None, say: Callable[[Json], None]) -> Json:
        """Run a trial in a scratch `data_dir`, or return its record if it finished earlier."""
        heading = f"Run {list(self.trials).index(trial.title) + 1} of {len(self.trials)}: {trial.title}"
        if record := self._archive.load_run(trial.key):
            say({"line": f"{heading} (finished earlier)", "style": "dim"})
            return record
        say({"line": heading, "style": "bold"})
        with scratch_gateway(trial.config, LOOP if trial.trains else CHAT, self._archive.scratch) as gateway:
            record = asyncio.run(trial.run(gateway, simulator, self._archive, say))
            self._archive.keep_run(trial.key, record)
        return record

    def conclude(self, records: Sequence[Json]) -> Json:
        """The report, from the record of each trial. It holds numbers, and none of what was said."""
        settings = self._config.eval
        groups: dict[tuple[str, str], list[tuple[Trial, Json]]] = {}
        for trial, record in zip(self.trials.values(), records, strict=True):
            groups.setdefault((trial.scenario.persona.name, trial.method), []).append((trial, record))
        return {
            "kind": "methods",
            "model": self._config.model.name,
            "simulator": settings.simulator_model or ("external" if settings.simulator_url else "scripted"),
            "cap": settings.conversations,
            "turns": settings.turns,
            "results": [_result(runs, settings.conversations) for runs in groups.values()],
        }


def _config_of(entry: str, arguments: Sequence[str]) -> Config:
    """The settings of one entry of `eval.methods`, laid over the command's arguments."""
    words = entry.split()
    if hide(words)[0] != words:
        raise UserError(
            "Give keys, private URLs and engine.args outside eval.methods, whose entries are shown."
        )
    if shared := [word for word in words if word.startswith(("eval.", "data_dir="))]:
        raise UserError(f"{shared[0]} must be the same for every method, so give it outside eval.methods.")
    if any(argument.startswith("train.method=") for argument in arguments):
        raise UserError("train.method would override every one of eval.methods. Leave it out.")
    config = load_config([*arguments, *(word for word in words if word != MEMORY)])
    if config.engine.versions_path and words[0] != MEMORY:
        raise UserError(
            "A comparison keeps its adapters in scratch folders, which engine.versions_path does not reach. "
            "Let it launch its own engine, or use one that sees data_dir at the same path."
        )
    return config


def _seeded(config: Config, seed: int) -> Config:
    return config.model_copy(update={"train": config.train.model_copy(update={"seed": seed})})


def _result(runs: list[tuple[Trial, Json]], cap: int) -> Json:
    """The report's row for one method and persona, pooled over the seeds."""
    first, records = runs[0][0], [record for _, record in runs]
    counts = [record["figures"]["conversations"] for record in records]
    adapted = sum(record["figures"]["adapted"] for record in records)

    def pooled(measure: str) -> Json:
        return {
            when: rate_interval([mark for record in records for mark in record[when][measure]])
            for when in ("before", "after")
        }

    train = first.config.train.model_dump(include={"method", "lr", "passes", "batch_size"})
    return {
        "persona": first.scenario.persona.name,
        "method": first.method,
        "train": train if first.trains else None,
        "conversations": mean_interval(counts, min(ADAPTED_AFTER, cap), cap)
        | {"adapted": adapted, "of": len(runs)},
        **{measure: pooled(measure) for measure in ("held_out", "liked", "answered", "accuracy")},
        "runs": [
            {"seed": trial.scenario.seed, "key": trial.key} | record["figures"] for trial, record in runs
        ],
    }
