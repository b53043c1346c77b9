"""Compare methods: each method, persona and seed is a trial, and one that has finished is not repeated."""

import asyncio
import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from openclaw.config import Config, load_config
from openclaw.errors import UserError
from openclaw.evaluation import stats
from openclaw.evaluation.archive import Archive
from openclaw.evaluation.chat import Server
from openclaw.evaluation.lesson import ADAPTED_AFTER, Lesson
from openclaw.evaluation.personas import load_personas
from openclaw.evaluation.problem_file import load_problems
from openclaw.evaluation.servers import scratch_gateway, simulator_server
from openclaw.evaluation.trial import MEMORY, Trial
from openclaw.records import Json
from openclaw.store import Store
from openclaw.supervisor.arguments import hide
from openclaw.supervisor.stages import CHAT, LOOP


class Comparison:
    """Building one finds every fault in the settings and files, and starts nothing.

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
                lesson = Lesson(persona, questions, seed, settings.turns, settings.max_tokens)
                trial = Trial(entry, _seeded(configs[entry], seed), lesson, problems.held_out)
                self.trials[trial.title] = trial

    @contextmanager
    def open(self) -> Iterator[Server | None]:
        """Take the scratch space, and give the simulator's server if a trial will need one."""
        store = Store(self._config.data_dir)
        if store.runtime.is_held("comparison"):
            raise UserError(
                f"Another comparison of methods is running on {store.data_dir}. Set another data_dir."
            )
        with store.runtime.hold("comparison"):
            shutil.rmtree(self._archive.scratch, ignore_errors=True)  # what a failure or a kill left
            is_done = all(self._archive.run(trial.key) for trial in self.trials.values())
            with (
                nullcontext() if is_done else simulator_server(self._config, self._archive.scratch) as server
            ):
                yield server

    def run(self, trial: Trial, simulator: Server | None, say: Callable[[Json], None]) -> Json:
        heading = f"Run {list(self.trials).index(trial.title) + 1} of {len(self.trials)}: {trial.title}"
        if record := self._archive.run(trial.key):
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
            groups.setdefault((trial.lesson.persona.name, trial.method), []).append((trial, record))
        return {
            "kind": "methods",
            "model": self._config.model.name,
            "simulator": settings.simulator_model or ("external" if settings.simulator_url else "scripted"),
            "cap": settings.conversations,
            "turns": settings.turns,
            "results": [_result(runs, settings.conversations) for runs in groups.values()],
        }


def _config_of(entry: str, arguments: Sequence[str]) -> Config:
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
    first, records = runs[0][0], [record for _, record in runs]
    counts = [record["figures"]["conversations"] for record in records]
    adapted = sum(record["figures"]["adapted"] for record in records)

    def pooled(measure: str) -> Json:
        return {
            when: stats.rate([mark for record in records for mark in record[when][measure]])
            for when in ("before", "after")
        }

    train = first.config.train.model_dump(include={"method", "lr", "passes", "batch_size"})
    return {
        "persona": first.lesson.persona.name,
        "method": first.method,
        "train": train if first.trains else None,
        "conversations": stats.mean(counts, min(ADAPTED_AFTER, cap), cap)
        | {"adapted": adapted, "of": len(runs)},
        **{measure: pooled(measure) for measure in ("held_out", "liked", "answered", "accuracy")},
        "runs": [{"seed": trial.lesson.seed, "key": trial.key} | record["figures"] for trial, record in runs],
    }
