"""One run of a comparison: one method teaches one persona's preference to a fresh adapter, under one seed."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

from openclaw.config import Config
from openclaw.evaluation.archive import Archive
from openclaw.evaluation.chat import Server, connect
from openclaw.evaluation.lesson import Conversation, Lesson, has_adapted
from openclaw.evaluation.problems import Problem
from openclaw.evaluation.pupils import Notetaker, Pupil, Trainee
from openclaw.evaluation.simulator import Improvised
from openclaw.records import BASE, Exclusion, Json

MEMORY = "memory"
"""The prompt-memory baseline, among the names of methods."""

_LEARNING: dict[str, Any] = {"train": True, "gate": True, "judge": True, "teacher": True}
_SAMPLING: dict[str, Any] = {"model": True, "gateway": {"temperature"}, "engine": {"kind", "url"}}
_TEACHING: dict[str, Any] = {"eval": {"conversations", "turns", "simulator_url", "simulator_model"}}
_IMMATERIAL = {section: {"api_key", "gpus", "concurrency", "timeout_s"} for section in _LEARNING}


@dataclass(frozen=True)
class Trial:
    method: str
    """As it was written in `eval.methods`."""
    config: Config
    lesson: Lesson
    problems: list[Problem]
    """Held out, for task accuracy."""

    @property
    def trains(self) -> bool:
        return self.method.split()[0] != MEMORY

    @property
    def title(self) -> str:
        return f"{self.method}, {self.lesson.persona.name}, seed {self.lesson.seed}"

    @cached_property
    def key(self) -> str:
        """Changes with whatever could change the result, and with nothing else."""
        return self._digest(_SAMPLING | _TEACHING | (_LEARNING if self.trains else {}))

    async def run(
        self, gateway: Server, simulator: Server | None, archive: Archive, say: Callable[[Json], None]
    ) -> Json:
        started, lesson, settings = time.monotonic(), self.lesson, self.config.eval
        async with AsyncExitStack() as stack:
            chat = await stack.enter_async_context(connect(gateway))
            if simulator:
                voice = await stack.enter_async_context(connect(simulator))
                model = settings.simulator_model if simulator.external else f"openclaw-rl@{BASE}"
                lesson = replace(lesson, simulator=Improvised(voice, model, lesson.seed))
            pupil = Trainee(chat) if self.trains else Notetaker(chat)

            untaught = self._digest(_SAMPLING)  # the same for every method, so it is measured once
            if (before := archive.run(untaught)) is None:
                archive.keep_run(untaught, before := await self._examine(pupil))
            say({"line": f"    Before: {_tally(before)}", "style": "dim"})
            held = []
            async for conversation in lesson.teach(pupil, settings.conversations):
                held.append(conversation)
                say({"line": conversation.line})
            after = await self._examine(pupil)
            say({"line": f"    After:  {_tally(after)}", "style": "dim"})
            turns = (await pupil.status())["turns"] if isinstance(pupil, Trainee) else None
        return {
            "title": self.title,
            "figures": _figures(held, turns) | {"seconds": round(time.monotonic() - started)},
            "before": before,
            "after": after,
            "conversations": [asdict(conversation) for conversation in held],
        }

    async def _examine(self, pupil: Pupil) -> Json:
        exchanges = await self.lesson.examine(pupil)
        return {
            "held_out": [each.passed for each in exchanges],
            "liked": [each.liked for each in exchanges],
            "answered": [each.answered for each in exchanges],
            "accuracy": await pupil.solves(self.problems, self.lesson.max_tokens, self.lesson.seed),
            "replies": [each.reply for each in exchanges],
        }

    def _digest(self, settings: dict[str, Any]) -> str:
        lesson = self.lesson
        parts = [
            version("openclaw-rl"),
            self.config.model_dump(mode="json", include=settings, exclude=_IMMATERIAL),
            lesson.persona.model_dump(mode="json"),
            repr((lesson.questions, self.problems, lesson.seed, lesson.max_tokens)),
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


def _tally(marks: Json) -> str:
    passed, solved = marks["held_out"], marks["accuracy"]
    return (
        f"{sum(passed)} of {len(passed)} held-out replies pass, {sum(solved)} of {len(solved)} problems right"
    )
