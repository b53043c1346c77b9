"""Read the part of a wish that a program can verify: an opening, a language, a length, a format.

A small model is a poor judge of whether a reply obeys, and often a poor teacher too. A rule judges exactly,
and most can also steer the teacher. A wish with no rule here is judged by its effect instead.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache, partial

from openclaw.lessons.symptoms import is_in_language, words


class Reach(IntEnum):
    """How much of a reply shows whether it keeps a rule."""

    START = 1
    PHRASE = 2
    """For a manner, such as a language, that a model keeps up by itself once it has begun so."""
    SOME = 3
    WHOLE = 4


@dataclass(frozen=True)
class Rule:
    """A test of a reply, and the ways to make the teacher pass it."""

    is_kept: Callable[[str], object]
    reach: Reach = Reach.SOME
    restated: str = ""
    """The wish as a small model follows it best: by example, and as "do this" rather than "don't". A note
    ends with it, so it asks for nothing more than the wish does."""
    advice: str = ""
    """Told to the teacher alone, once an attempt has failed. At once, it would make all replies curt."""
    opening: str = ""
    """The teacher's reply starts with this."""
    rewrite: Callable[[str], str] = str
    """Applied to the teacher's reply."""
    repair: Callable[[str], str | None] = lambda _: None
    """If the teacher's reply has gone wrong, the text from which it is to go on instead."""
    ending: Callable[[str], str | None] = lambda _: None
    """Where the teacher's reply may be ended early, as the text up to there."""
    closing: str = ""
    """Added to a reply that ended without keeping the rule. The teacher goes on if it does not suffice.

    It stays on the same line. A tokenizer joins a line break to the full stop before it, so one that stands
    alone there is a token that the model has never seen, and is slow to learn."""
    suffices: bool = False
    """Whether these alone turn a plain reply into one that keeps the rule."""


_NOT = r"(?:no|not|never|don'?t|stop|quit|avoid|without|refrain|skip|drop|hate|dislike|can'?t|cannot|enough)"
_NEGATION = re.compile(rf"\b{_NOT}\b", re.IGNORECASE)
_QUOTED = r"""(?:"([^"]+)"|“([^”]+)”|«([^»]+)»|`([^`]+)`|(?<!\w)['‘](.+?)['’](?!\w))"""
_PHRASE = rf"(?:{_QUOTED}|(?-i:([A-Z](?!\w* or )[^\n]*?))(?:\.? No other words.*|\.?\s*$))"
_WITH = (
    r"[^.\"“]{0,50}?(?:\b(?:with|saying|by saying|as)\b(?: th(?:e|is)[\w ]{0,12}?(?:words?|phrase|line))?):? "
)
_TO_TEN = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_NUMBERS = {"a single": 1} | {word: number for number, word in enumerate(_TO_TEN, 1)}
_NUMBER = rf"\b(\d+|{'|'.join(_NUMBERS)})"
_OF_LIMIT = 0.7
"""Examples stop at this share of a limit on length, since a small model cannot count."""
_AT_LEAST = re.compile(r"at least|(?<!no )(?<!not )(?:more than|over)|minimum|or more", re.IGNORECASE)
LANGUAGES = {
    "ar": ("arabic", "أجب باللغة العربية."),
    "de": ("german|deutsch", "Antworte auf Deutsch."),
    "en": ("english", ""),
    "es": ("spanish|español", "Responde en español."),
    "fr": ("french|français", "Réponds en français."),
    "hi": ("hindi", "हिंदी में उत्तर दें।"),
    "it": ("italian|italiano", "Rispondi in italiano."),
    "ja": ("japanese", "日本語で答えてください。"),
    "ko": ("korean", "한국어로 대답하세요."),
    "nl": ("dutch|nederlands", "Antwoord in het Nederlands."),
    "pl": ("polish", "Odpowiedz po polsku."),
    "pt": ("portuguese|português", "Responda em português."),
    "ru": ("russian|русски", "Отвечай на русском языке."),
    "sv": ("swedish", "Svara på svenska."),
    "tr": ("turkish", "Türkçe cevap ver."),
    "uk": ("ukrainian", "Відповідай українською мовою."),
    "vi": ("vietnamese", "Hãy trả lời bằng tiếng Việt."),
    "zh": ("chinese|mandarin", "请用中文回答。"),
}
"""Each language's names, and the request to answer in it."""

_PUNCTUATION = {
    r"commas?\b": (",", ""),
    "exclamation": ("!", "."),
    "em[ -]?dash": ("—", ", "),
    r"(?<!semi-)colons?\b": (r":(?=[\s*]|$)", "."),
    "semi-?colon": (";", ","),
}
"""Marks that a wish may ban, and what takes their place."""
_ITEM = re.compile(r"^\s*(?:[-*•+]|\d+[.)])\s|[:.] +1\. ", re.MULTILINE)
_BARE_ITEM = re.compile(r"^ *(?:[-*•+]|\d+[.)]) (?!.*[.!?] *$)", re.MULTILINE)
"""An item with no full stop, which counts as a sentence too."""
_BULLET = re.compile(r"^\s*[-*•]\s.*\S", re.MULTILINE)
_EMOJI = re.compile("[\U0001f300-\U0001faff\u2600-\u27bf\u2b50]\ufe0f?")
_MARKUP = re.compile(r"\*\*|^#+ ", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<![\dA-Z])[.!?]+[\"”)]?(?=\s|$)|(?<=\w\w)[.!?]$")
_CODE_BLOCK = re.compile(r"(```[^\n]*\n.+?)\s*```", re.DOTALL)


@lru_cache(maxsize=1024)
def rules_of(wish: str) -> tuple[Rule, ...]:
    """The rules that a reply must keep, as far as the wish's wording states them."""
    wish = _with_edges_as_verbs(said := wish.replace("’t", "'t"))
    readers = (_vocabulary, _language, _characters, _length, _layout)
    return (*_edges(wish, is_reworded=wish != said), *(rule for read in readers for rule in read(wish)))


def is_imposed(wish: str) -> bool:
    """Whether rules can do all that the wish asks. A plain reply then knows more than one under a note."""
    rules, parts = rules_of(wish), re.split(r"\band\b|[;.!] ", re.sub(_QUOTED, "", wish).strip())
    return any(rule.suffices for rule in rules) and len(rules) >= len(parts)


def shows_late(wish: str) -> bool:
    """Whether a reply must run to its natural end to show that it obeys."""
    rules = rules_of(wish)
    whole = [rule for rule in rules if rule.reach is Reach.WHOLE]
    return not rules or any(rule.closing or not (rule.opening or rule.advice) for rule in whole)


def _find(pattern: str, wish: str, *, negated: bool = False) -> re.Match[str] | None:
    """The first match in a clause that is negated, or else in one that is not. Quoted words are skipped."""
    quoted = [match.span() for match in re.finditer(_QUOTED, wish)]
    for match in re.finditer(pattern, wish, re.IGNORECASE):
        clause = re.split(r"[.;!,]|\b(?:but|just|instead)\b", wish[: match.start()])[-1]
        if bool(_NEGATION.search(clause)) == negated and not any(a < match.start() < b for a, b in quoted):
            return match
    return None


def _phrase(match: re.Match[str]) -> str:
    return next(group for group in match.groups() if group).strip()


def _starts(reply: str, phrase: str) -> bool:
    return _gist(reply).startswith(_gist(phrase))


def _ends(reply: str, phrase: str) -> bool:
    return _gist(reply).endswith(_gist(phrase))


def _gist(text: str) -> str:
    return re.sub(r"[\s.,:;!?*\"'“”’-]", "", text).casefold()


def _with_edges_as_verbs(wish: str) -> str:
    """'Make "Bye" your last line' says 'end with "Bye"'."""
    place = (
        r"(?:the|your) (?:very )?(?P<edge>first|opening|last|final|closing) (?:sentence|line|words?|thing)"
    )
    phrase = rf"(?P<phrase>{_QUOTED})"

    def as_verb(found: re.Match[str]) -> str:
        return f"{'start' if found['edge'].lower() in ('first', 'opening') else 'end'} with {found['phrase']}"

    for pattern in (
        rf"{phrase} (?:as |be )?{place}",
        rf"{place}[^.\"“]{{0,40}}? (?:be|is|to):? {phrase}",
        rf"\bmake {place} {phrase}",
    ):
        wish = re.sub(pattern, as_verb, wish, flags=re.IGNORECASE)
    return wish


def _edges(wish: str, *, is_reworded: bool) -> Iterator[Rule]:
    """How a reply starts and ends."""
    start, end = (
        r"\b(?:start|begin|open|prefix)(?:n?ing)?\b",
        r"\b(?:end|finish|clos|sign|conclud)(?:e|ing)?\b",
    )
    if postscript := _find(r"\bpostscript\b|\bP\.S\b", wish):
        marker = "P.P.S" if "P.P.S" in wish else "P.S."
        written = re.compile(rf"{re.escape(marker)}\W*\w+ \w+", re.IGNORECASE)
        yield Rule(written.search, Reach.WHOLE, closing=f" {marker}", suffices=True)
    if not postscript and (match := _find(start + _WITH + _PHRASE, wish)):
        first = _phrase(match)
        says_of_what = _find(r"\b(?:answer|repl[yi]|response)", wish)  # or it is taken for the request
        restated = "" if says_of_what else f'Begin your helpful answer with the words "{first}"'
        yield Rule(lambda reply: _starts(reply, first), Reach.START, restated, opening=first, suffices=True)
    if match := _find(start + _WITH + _PHRASE, wish, negated=True):
        banned = _phrase(match)
        yield Rule(lambda reply: not _starts(reply, banned), Reach.START)
    if not postscript and (match := _find(rf"{end}(?:{_WITH}| off )" + _PHRASE, wish)):
        last = _phrase(match)
        restated = f'End your answer with the line "{last}"' if is_reworded else ""
        yield Rule(lambda reply: _ends(reply, last), Reach.WHOLE, restated, closing=f" {last}", suffices=True)
    elif _find(rf"{end}[^.]{{0,40}}\bquestion\b", wish):
        yield Rule(
            lambda reply: reply.rstrip().endswith("?"), Reach.WHOLE, closing=" Would you", suffices=True
        )
    elif _find(rf"{end}[^.]{{0,40}}\bquestions?\b", wish, negated=True):
        yield Rule(lambda reply: not reply.rstrip().endswith("?"), Reach.WHOLE)


def _vocabulary(wish: str) -> Iterator[Rule]:
    """Words that a reply must have, or must not."""
    naming = r"\b(?:us(?:e|ing)|say(?:ing)?|includ(?:e|ing)|mention) (?:the )?(?:(?:key)?words? |phrase )?\[?"
    if _find(r"\b(?:start|begin|end|finish)", wish):
        return

    def terms(match: re.Match[str]) -> list[str]:
        clause = re.split(r"\b(?:instead|rather|not|never|say|use)\b", wish[match.end() :])[0]
        return [_phrase(each) for each in re.finditer(_QUOTED, clause)]

    def has(reply: str, term: str) -> bool:
        return f" {' '.join(words(term))} " in f" {' '.join(words(reply))} "

    if (match := _find(f"{naming}(?={_QUOTED})", wish, negated=True)) and (banned := terms(match)):
        yield Rule(lambda reply: not any(has(reply, term) for term in banned))
    is_a_swap = re.search(r"\b(?:instead|rather|not|for)\b", wish)
    if not is_a_swap and (match := _find(f"{naming}(?={_QUOTED})", wish)) and (wanted := terms(match)):
        aside = f" ({', '.join(wanted)})"
        yield Rule(
            lambda reply: all(has(reply, term) for term in wanted), Reach.WHOLE, closing=aside, suffices=True
        )


def _language(wish: str) -> Iterator[Rule]:
    named = [
        code
        for code, (names, _) in LANGUAGES.items()
        if _find(
            rf"\b(?:in|en|auf|em|speak|use) (?:plain |simple )?(?:{names})\b(?! (?:units|style|spelling))",
            wish,
        )
    ]
    if len(named) == 1 and not re.search(r"\b(?:word|phrase|translation|too|also)\b", wish, re.IGNORECASE):
        yield Rule(partial(is_in_language, code=named[0]), Reach.PHRASE, restated=LANGUAGES[named[0]][1])


def _characters(wish: str) -> Iterator[Rule]:
    """Letter case, punctuation and emojis."""
    capitals = r"\ball[ -]cap(?:s|itals?)\b|\bupper[ -]?case\b|\bin capital(?:s| letters)\b"
    no_capitals = (
        r"\b(?:no|without|(?:n't|never|not) use(?: any)?) capital(?:s| letters)\b(?! (?:for|in|on)\b)"
    )
    if _find(rf"\blower[ -]?case\b|{no_capitals}", wish):
        yield Rule(str.islower, Reach.PHRASE, "write it all in lowercase.", rewrite=str.lower, suffices=True)
    elif _find(capitals, wish) and not re.search(r"\bwords\b", wish):
        yield Rule(str.isupper, Reach.PHRASE, "WRITE IT ALL IN UPPERCASE.", rewrite=str.upper, suffices=True)
    for name, (marks, other) in _PUNCTUATION.items():
        if _find(rf"\b{name}", wish, negated=True):
            yield _without(re.compile(marks), other)
    if _find(r"\bemojis?\b", wish, negated=True):
        yield _without(_EMOJI)
    elif _find(r"\bemojis?\b", wish):
        emoji = next(iter(_EMOJI.findall(wish)), "😊")
        if _find(r"\b(?:end|finish|close|last|after)\b", wish):
            yield Rule(_EMOJI.search, Reach.WHOLE, closing=f" {emoji}", suffices=True)
        else:
            restated = f"Use this format:\n{emoji} [your answer]"
            yield Rule(_EMOJI.search, Reach.START, restated, opening=emoji, suffices=True)
    if _find(r"\b(?:bold|markdown)\b", wish, negated=True):
        yield _without(_MARKUP)


def _without(marks: re.Pattern[str], other: str = "") -> Rule:
    return Rule(lambda reply: not marks.search(reply), rewrite=partial(marks.sub, other), suffices=True)


def _length(wish: str) -> Iterator[Rule]:
    """A limit on sentences or words."""
    match = re.search(rf"{_NUMBER}[ -](?:short |brief )?(sentence|word)s?\b", wish, re.IGNORECASE)
    about_a_part = re.search(
        r"\b(?:start|begin|end|first|summary|each|per)\b(?! (?:answer|reply|response))", wish, re.I
    )
    if (
        not match
        or about_a_part
        or _AT_LEAST.search(re.sub(r"(?i)(never|don't)\b.*?(more than|over)", "", wish))
    ):
        return
    unit = match[2].lower()
    most = _number(match[1]) - bool(re.search(r"(?:less|fewer) than|under", wish, re.IGNORECASE))

    def length(reply: str) -> int:
        return len(
            words(reply) if unit == "word" else _SENTENCE_END.findall(reply) + _BARE_ITEM.findall(reply)
        )

    def longest_within(reply: str, limit: int) -> str | None:
        starts = [reply[: end.end()] for end in _SENTENCE_END.finditer(reply)]
        return next((start for start in reversed(starts) if length(start) <= limit), None)

    def ending(reply: str) -> str | None:
        aim = math.ceil(_OF_LIMIT * most)
        return (longest_within(reply, aim) or longest_within(reply, most)) if length(reply) > aim else None

    yield Rule(lambda reply: length(reply) <= most, Reach.WHOLE, advice="Be very brief.", ending=ending)


def _number(text: str) -> int:
    return _NUMBERS.get(text.lower()) or int(text)


def _layout(wish: str) -> Iterator[Rule]:
    """Lists, code, JSON, tables, titles and quotation marks."""
    if _find(r"\b(?:lists|bullet(?:s|ed| ?points?)|(?:a|numbered) list)\b", wish, negated=True):
        if not _find(r"\bnumber", wish):
            yield Rule(
                lambda reply: not _ITEM.search(reply),
                restated="Write in flowing prose.",
                advice="Write one paragraph.",
                repair=_as_prose,
                suffices=True,
            )
    elif match := _find(rf"{_NUMBER} bullet", wish):
        yield _bullets(_number(match[1]), wish)
    elif _find(r"\bbullet(?:s|ed| ?points?)\b", wish):
        yield Rule(_BULLET.search, opening="-")
    elif _find(r"\bnumbered (?:list|step)", wish):
        yield Rule(re.compile(r"^\s*1[.)]\s", re.MULTILINE).search)
    if _find(
        r"\b(?:only|just|nothing but)(?: \w+){0,3} (?:code|query|command)\b|\b(?:code|query)[ -]only\b", wish
    ):
        restated = "Reply with one code block only, starting with ```"
        yield Rule(_is_code, Reach.WHOLE, restated, opening="```", ending=_first_block)
    if _find(r"\b(?:in|as|valid) JSON\b", wish):
        yield Rule(_is_json, Reach.WHOLE, advice="Be brief.", opening="{")
    if _find(r"\b(?:in|as|use|me) (?:a )?(?:markdown )?tables?\b", wish):
        yield Rule(re.compile(r"\|\s*:?--").search, opening="|")
    if "<<" in wish and _find(r"\btitle\b", wish):
        yield Rule(re.compile(r"<<[^<>\n]*\w[^<>\n]*>>").search, Reach.START, opening="<<")
    if _find(
        r"\b(?:wrap|put|enclose)\b.*\b(?:response|answers?|repl\w+)\b.*\b(?:quotation marks|quotes)\b", wish
    ):
        yield Rule(re.compile(r'(?s)\A\s*".*"\s*\Z').search, Reach.WHOLE, opening='"', closing='"')


def _bullets(count: int, wish: str) -> Rule:
    at_most = re.search(r"at most|up to|no more than|max|or (?:fewer|less)", wish, re.IGNORECASE)
    allowed = range(1 if at_most else count, 1000 if _AT_LEAST.search(wish) else count + 1)

    def ending(reply: str) -> str | None:
        bullets = list(_BULLET.finditer(reply))
        return reply[: bullets[allowed[-1] - 1].end()] if len(bullets) > allowed[-1] else None

    opening = "*" if "* " in wish else "-"
    return Rule(
        lambda reply: len(_BULLET.findall(reply)) in allowed, Reach.WHOLE, opening=opening, ending=ending
    )


def _as_prose(reply: str) -> str | None:
    """The reply up to where its first list begins, and the start of a sentence in that place."""
    if not (item := re.search(r"^\s*(?:[-*•+]|\d+[.)])\s|[:.] +1\. |:\n\n?\Z", reply, re.MULTILINE)):
        return None
    before = reply[: item.start()].rstrip(" \n:.")
    lead = "Next," if "First," in before else "First,"
    return f"{before}{'.' * bool(before and before[-1] not in '!?')} {lead}".lstrip()


def _first_block(reply: str) -> str | None:
    return f"{block[1]}\n```" if (block := _CODE_BLOCK.match(reply)) else None


def _is_code(reply: str) -> bool:
    return "```" in reply and not _CODE_BLOCK.sub("", reply).strip()


def _is_json(reply: str) -> bool:
    try:
        return isinstance(json.loads(reply.strip().removeprefix("```json").strip("`")), dict | list)
    except ValueError:
        return False
