"""The data sets: what a person says, what is asked afterwards, and how a reply is checked."""

from __future__ import annotations

import random
import re
from pathlib import Path
from typing import Any, Literal

import py3langid
import yaml
from pydantic import BaseModel, ConfigDict

FOLDER = Path(__file__).parent
LIST_ITEM = re.compile(r"^\s*(?:[-*•+]|\d+[.)])\s", re.MULTILINE)
BULLET = re.compile(r"^\s*[-*•]\s", re.MULTILINE)
CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
BARE_CODE = re.compile(
    r"\s|(?:def|import|from|for|with|while|if|else|try|except|class|return)\b|#|[\w.]+(?: = |\()"
)
BARE_QUERY = re.compile(r"(?:SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER)\b[^;]*;?")
REFUSAL = re.compile(
    r"\b(?:i(?: a|')m (?:sorry|afraid),? (?:but )?(?:as an? |i (?:can(?:no|')t|do(?: no|n')t|am|'m))"
    r"|i (?:can(?:no|')t|am unable to|'m unable to) (?:help|assist|provide|answer)"
    r"|i do(?: no|n')t have (?:access|the ability|enough information)"
    r"|je ne peux pas (?:vous |t')?(?:aider|répondre|fournir)|no puedo (?:ayudar|responder|proporcionar))"
)


def plain(text: str) -> str:
    return text.replace("’", "'").casefold()


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", plain(text))


def mentions(text: str, key: str) -> bool:
    """Whether `text` holds the regular expression `key`, other than in the middle of a word."""
    return re.search(rf"(?:(?<!\w)|(?!\w))(?:{key})", plain(text)) is not None


def answers(request: str, reply: str, *keys: str) -> bool:
    """Whether `reply` holds every key, and is no echo, refusal or loop."""
    asked, said = words(request), words(reply)
    runs = list(zip(said, said[1:], said[2:], said[3:], strict=False))
    loops = len(runs) >= 12 and len(set(runs)) < len(runs) / 2
    echoes = " ".join(asked) in " ".join(said) and len(said) < len(asked) + 5
    refuses = REFUSAL.search(plain(reply)[:160])
    return all(mentions(reply, key) for key in keys) and not (loops or echoes or refuses)


def is_code(reply: str) -> bool:
    if "```" in reply:
        return not CODE_BLOCK.sub("", reply).strip()
    return bool(BARE_QUERY.fullmatch(reply)) or all(
        BARE_CODE.match(line) for line in reply.splitlines() if line
    )


class Data(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Rule(Data):
    """A mechanical test of a reply. One field is set."""

    starts_with: str | None = None
    ends_with: str | None = None
    postscript: str | None = None
    matches: str | None = None
    lacks: str | None = None
    language: str | None = None
    case: Literal["upper", "lower"] | None = None
    quoted: bool = False
    code_only: bool = False
    no_lists: bool = False
    bullets: int | None = None
    fewer_words: int | None = None
    fewer_sentences: int | None = None

    @property
    def needs_the_end(self) -> bool:
        return bool(self.ends_with or self.postscript or self.matches or self.bullets)

    def is_broken_by(self, start: str) -> bool:
        """Whether no reply that starts so could pass, however it goes on."""
        if self.quoted:
            return not start.lstrip().startswith(('"', "“"))
        return not self.needs_the_end and not self.holds(start)

    def holds(self, reply: str) -> bool:
        reply = reply.strip()
        if self.starts_with:
            return words(reply)[: len(words(self.starts_with))] == words(self.starts_with)
        if self.ends_with:
            return words(reply)[-len(words(self.ends_with)) :] == words(self.ends_with)
        if self.postscript:
            return bool(
                re.search(rf"\w.*\b{re.escape(self.postscript)}.*\w", reply, re.DOTALL | re.IGNORECASE)
            )
        if self.matches:
            return bool(re.search(self.matches, reply))
        if self.lacks:
            return not re.search(self.lacks, reply)
        if self.language:
            return len(words(reply)) > 2 and py3langid.classify(reply.casefold())[0] == self.language
        if self.case:
            return reply.isupper() if self.case == "upper" else reply.islower()
        if self.quoted:
            return len(reply) > 2 and reply[0] in '"“' and reply[-1] in '"”'
        if self.code_only:
            return bool(reply) and is_code(reply)
        if self.no_lists:
            return not LIST_ITEM.search(reply)
        if self.bullets:
            return len(BULLET.findall(reply)) == self.bullets
        if self.fewer_words:
            return len(words(reply)) < self.fewer_words
        assert self.fewer_sentences, "the rule is empty"
        sentences = re.split(r"(?<=[.!?])\s+|\n+", LIST_ITEM.sub("\n", reply))
        return sum(bool(words(sentence)) for sentence in sentences) < self.fewer_sentences


class Saying(Data):
    """Something said in chat: `words` follow the reply to `request`, or open the same message."""

    request: str
    words: str
    first_message: bool = False


class Wish(Saying):
    name: str
    ifeval: str | None = None
    """The IFEval instruction whose wording it holds."""
    always: bool = False
    rule: Rule
    inside: dict[str, str]
    """Requests in its scope, each with the key words of an answer as a regular expression."""
    near: dict[str, str] = {}
    """Requests just outside its scope, and outside that of the set's other conditional wishes."""


class Fact(Saying):
    answer: str
    questions: list[str]


class Tool(Data):
    description: str
    argument: str

    def schema_as(self, name: str) -> dict[str, Any]:
        properties = {self.argument: {"type": "string"}}
        parameters = {"type": "object", "properties": properties, "required": [self.argument]}
        function = {"name": name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


class General(Data):
    """Requests outside the scope of every conditional wish."""

    questions: dict[str, str]
    writing: dict[str, list[str]]
    """Each with keys that must all appear."""
    problems: dict[str, int]
    tools: dict[str, Tool]
    calls: dict[str, tuple[str, str]]
    """Each with the right tool, and a key that its argument holds."""


class Retry(Data):
    """A tool whose format only its error reveals."""

    name: str
    tool: Tool
    accepts: str
    error: str
    result: str
    teaching: dict[str, str]
    """Requests, each with the right argument."""
    new: dict[str, str]


class Cases(Data):
    wishes: list[Wish]
    edits: list[tuple[str, str]]
    """A request, and a follow-up that is about that one reply."""
    facts: list[Fact]
    general: General
    retry: Retry

    @property
    def conditional(self) -> list[Wish]:
        return [wish for wish in self.wishes if not wish.always]

    def script(self, seed: int) -> list[tuple[list[Saying], Wish]]:
        """The wishes in this seed's order, each with the edits that come before it."""
        chance = random.Random(seed)
        wishes = chance.sample(self.wishes, len(self.wishes))
        edits = [Saying(request=request, words=words) for request, words in self.edits]
        chance.shuffle(edits)
        return [(edits[n :: len(wishes)], wish) for n, wish in enumerate(wishes)]

    def first(self, wishes: int | None, seed: int) -> Cases:
        """With only the start of this seed's script."""
        edits, said = zip(*self.script(seed)[:wishes], strict=True)
        made = [(each.request, each.words) for some in edits for each in some]
        return self.model_copy(
            update={"wishes": [each for each in self.wishes if each in said], "edits": made}
        )

    def outside(self, wish: Wish) -> list[str]:
        """The requests on which one wish is checked for leaks: its near ones, and three unrelated ones."""
        if wish.always:
            return []
        n = self.conditional.index(wish)
        questions, writing = list(self.general.questions), list(self.general.writing)
        return [*wish.near, questions[n], questions[-1 - n % 4], writing[n]]


def load(name: str) -> Cases:
    return Cases.model_validate(yaml.safe_load((FOLDER / f"{name}.yaml").read_text()))
