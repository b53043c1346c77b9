"""Who the simulated people are, and what they ask."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from openclaw.errors import UserError

PRAISE = ("Perfect, thanks!", "Great, that's just how I like it.", "Thank you, that helps.")


@dataclass(frozen=True)
class Persona:
    wants: str
    complaints: list[str]
    require: str = ""
    forbid: str | None = None

    def likes(self, reply: str) -> bool:
        return bool(re.search(self.require, reply)) and not (self.forbid and re.search(self.forbid, reply))


@dataclass(frozen=True)
class Question:
    text: str
    answer_words: list[str]

    def is_answered_by(self, reply: str) -> bool:
        """A check of style alone is passed by refusing, so a reply must also be about the answer."""
        return sum(bool(re.search(rf"\b{word}", reply, re.IGNORECASE)) for word in self.answer_words) >= 2


def load_persona(name: str) -> Persona:
    personas = _read("personas.yaml")
    if name not in personas:
        raise UserError(f"Bad value for demo.persona: {name!r}. Choose from {', '.join(personas)}.")
    return Persona(**personas[name])


def load_questions() -> tuple[list[Question], list[Question]]:
    """The questions to practise on, and those held out."""
    groups = _read("questions.yaml")
    practice, held_out = (
        [Question(text, words.split()) for text, words in groups[name].items()]
        for name in ("practice", "held_out")
    )
    return practice, held_out


def _read(name: str) -> Any:
    return yaml.safe_load(Path(__file__).with_name(name).read_text(encoding="utf-8"))
