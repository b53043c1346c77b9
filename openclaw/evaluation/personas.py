"""The simulated people: what each wants of a reply, what they ask, and how they complain.

A refusal would pass most rules of style, so every question comes with a test that the reply still answers it.
"""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from openclaw.errors import UserError
from openclaw.evaluation.problems import REPLY_TOKENS, Problem, Problems
from openclaw.evaluation.servers import Reply
from openclaw.text.files import NullWord, Regex, read_yaml


class Question(Protocol):
    """Something to ask, with a test of whether a reply answers it."""

    @property
    def text(self) -> str: ...

    def is_answered_by(self, reply: str) -> bool: ...


@dataclass(frozen=True)
class Questions:
    """Questions to teach on, and others to test on."""

    practice: Sequence[Question]
    held_out: Sequence[Question]


@dataclass(frozen=True)
class OpenQuestion:
    """A question whose answer is recognised by its words."""

    text: str
    answer_words: tuple[str, ...]
    """An answer holds two of these, each as the start of a word."""

    def is_answered_by(self, reply: str) -> bool:
        found = [word for word in self.answer_words if re.search(rf"(?i)(?<!\w){re.escape(word)}", reply)]
        return len(found) >= min(2, len(self.answer_words))


@dataclass(frozen=True)
class ProblemQuestion:
    """A problem to solve or, if the wording hands in its solution, to comment on."""

    problem: Problem
    wording: str

    @property
    def text(self) -> str:
        return re.sub(r"\{(question|solution)\}", lambda slot: getattr(self.problem, slot[1]), self.wording)

    def is_answered_by(self, reply: str) -> bool:
        if "{solution}" in self.wording:
            is_echo = _words(reply) <= _words(self.text)
            return self.problem.is_discussed_by(reply) and not is_echo
        return self.problem.is_attempted_by(reply)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


EVERYDAY_TOKENS = 80
"""Where a reply to an everyday question is cut."""


_OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_Patterns = Annotated[tuple[Regex, ...], _OneOrMore]
_Text = Annotated[str, Field(min_length=1)]
_Words = Annotated[
    tuple[_Text, ...],
    BeforeValidator(lambda words: words.replace(",", " ").split() if isinstance(words, str) else words),
    Field(min_length=1),
]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class OwnQuestions(_Strict):
    """Each question, with the words by which an answer to it is known."""

    practice: dict[_Text, _Words] = Field(min_length=1)
    held_out: dict[_Text, _Words] = Field(min_length=1)

    @model_validator(mode="after")
    def _disjoint(self) -> Self:
        if both := self.practice.keys() & self.held_out.keys():
            raise ValueError(f"{min(both)!r} is both practised and held out")
        return self

    def listed(self, held_out: int | None) -> Questions:
        return Questions(
            [OpenQuestion(*each) for each in self.practice.items()],
            [OpenQuestion(*each) for each in self.held_out.items()][:held_out],
        )


class Persona(_Strict):
    """A simulated person, as a YAML file describes them. docs/methods.md explains the keys."""

    name: _Text
    wants: _Text
    complaints: Annotated[tuple[_Text, ...], _OneOrMore] = Field(min_length=1)
    require: _Patterns = ()
    forbid: _Patterns = ()
    min_tokens: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    questions: OwnQuestions | Literal["everyday", "problems"] = "everyday"
    ask: _Text = "{question}"
    """The template of a message that poses a problem."""
    reply_tokens: int | None = Field(None, ge=2)
    """Where a reply is cut."""

    @model_validator(mode="after")
    def _rules_are_usable(self) -> Self:
        if not (self.require or self.forbid or self.min_tokens or self.max_tokens):
            raise ValueError("it needs a rule: require, forbid, min_tokens or max_tokens")
        if (self.min_tokens or 0) > min(self.cut_at, self.max_tokens or self.cut_at):
            raise ValueError("min_tokens is above max_tokens or reply_tokens, so no reply could pass")
        if "{question}" not in self.ask or ("ask" in self.model_fields_set and self.questions != "problems"):
            raise ValueError("ask must hold {question}, and goes with `questions: problems`")
        return self

    @property
    def cut_at(self) -> int:
        """The `max_tokens` to request: by default, enough to tell whether the length rules are met."""
        usual = REPLY_TOKENS if self.questions == "problems" else EVERYDAY_TOKENS
        return self.reply_tokens or max(usual, 2 * (self.min_tokens or 0), (self.max_tokens or 0) + 1)

    def likes(self, reply: Reply) -> bool:
        """Whether the reply meets all of the persona's rules."""
        too_long = self.max_tokens is not None and (reply.cut or reply.tokens > self.max_tokens)
        return (
            all(pattern.search(reply.text) for pattern in self.require)
            and not any(pattern.search(reply.text) for pattern in self.forbid)
            and reply.tokens >= (self.min_tokens or 0)
            and not too_long
        )

    def asks(self, problems: Problems, held_out: int | None = None) -> Questions:
        """The persona's questions, with at most `held_out` of them held out."""
        if self.questions == "problems":
            return Questions(
                [ProblemQuestion(problem, self.ask) for problem in problems.practice],
                [ProblemQuestion(problem, self.ask) for problem in problems.held_out[:held_out]],
            )
        return (
            everyday_questions(held_out) if self.questions == "everyday" else self.questions.listed(held_out)
        )


def load_persona(name: str) -> Persona:
    """A shipped persona, or the one in a YAML file, which is called after its file unless it has a `name`."""
    shipped = read_yaml(Path(__file__).with_name("personas.yaml"), "personas", shipped=True)
    if name in shipped:
        return Persona(name=name, **shipped[name])
    if not (path := Path(name).expanduser()).is_file():
        raise UserError(f"The persona {name!r} is not a file, nor one of {', '.join(shipped)}.")
    # An empty key says nothing. But an empty rule may be a pattern that YAML took for a comment.
    fields = {
        key: None if isinstance(value, NullWord) else _normalized(value)
        for key, value in read_yaml(path, "one persona").items()
        if not isinstance(value, NullWord) or key in ("require", "forbid")
    }
    try:
        return Persona.model_validate({"name": path.stem} | fields)
    except ValidationError as error:
        raise UserError(f"{path}: {_explain(error)}") from None


def load_personas(names: tuple[str, ...]) -> list[Persona]:
    personas = [load_persona(name) for name in dict.fromkeys(names)]
    if len({persona.name for persona in personas}) < len(personas):
        raise UserError("Two of eval.personas have the same name. Give one of them a `name` of its own.")
    return personas


def everyday_questions(held_out: int | None = None) -> Questions:
    """The shipped questions, with at most `held_out` of them held out."""
    written = read_yaml(Path(__file__).with_name("questions.yaml"), "questions", shipped=True)
    return OwnQuestions(**written).listed(held_out)


def _normalized(value: Any) -> Any:
    """Compose accents and replace no-break spaces, so that rules match the text that a model writes."""
    if isinstance(value, dict):
        return {_normalized(key): _normalized(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalized(item) for item in value]
    return unicodedata.normalize("NFC", str(value)).replace("\xa0", " ")


def _explain(error: ValidationError) -> str:
    """Describe the first fault. A misspelt key is reported before the key that it leaves missing."""
    keys = list(Persona.model_fields)
    fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    path = [f"item {part + 1}" if isinstance(part, int) else part for part in fault["loc"]]
    where = ", ".join(part for part in path if "OwnQuestions" not in part)
    match fault["type"]:
        case "extra_forbidden" if len(path) == 1:
            close = difflib.get_close_matches(where.lower(), keys, n=1)
            return f"unknown key {where}. " + (
                f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(keys)}."
            )
        case "extra_forbidden" | "model_type":
            return "questions must be `everyday`, `problems`, or your own under `practice` and `held_out`."
        case "missing":
            return f"{where} is missing."
        case "string_type":
            return f"{where}: expected text. If it holds a colon or a bracket, put it in quotes."
        case "dict_type" | "tuple_type" | "too_short" if where.startswith("questions"):
            return f"{where}: write each question as `The question?: words that an answer holds`."
    problem = fault["msg"].removeprefix("Value error, ")
    return f"{where}: {problem}." if where else f"{problem}."
