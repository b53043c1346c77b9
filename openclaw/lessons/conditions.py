"""Read a lesson's `when`: as a rule about a request's form, or as the subjects that it names."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import py3langid

Rule = Callable[[str], bool]

_FUNCTION_WORDS = """
    a about all also always am an and any anything anytime are around as at be been being but by can comes
    could did do does during each ever every everything for from get give gives giving had has have he her him
    his how i if in into involves involving is it its just kind kinds like ll m me my need needs of on only or
    our out please re s she should so some something sort t that the their them there they thing things this
    time times to up us ve want was we were what when whenever where which while who why will with would you
    your ask asked asking asks question questions topic topics subject subjects request requests related
    relating concerning concerns regarding matter matters stuff issue issues task tasks talk talking talks
    discuss discussing mention mentions mentioning bring help helping answer answers answering reply replies
    replying respond responding responses tell say make tips providing provide
    wenn falls immer es um geht ich du dich dir mich mir wir nach zu zum zur bei beim für über von mit der die
    das den dem ein eine einen einem etwas frage fragen thema themen mein meine meinen meinem meiner ist und
    quand lorsque si je j tu te vous on le la les l un une de du des d sur pour dans à au aux il agit parle
    demande pose mon ma mes est que qu et
    cuando siempre yo el los las una del en sobre para por acerca pregunto pregunte pregunta preguntas hablo
    hable hablemos pido pida temas mi mis se trata y
    quando ti io lo gli di su sul sulla per nelle chiedo parlo domande mio mia è eu os em meu minha pergunto
    perguntar perguntas falo
    als wanneer ik het een over voor bij vraag vragen mijn gaat
    когда если я о об про по в на для мой моя моей спрашиваю прошу вопрос вопросы вопросах речь идёт идет
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
"""Words that name no subject: those of grammar, and those that frame a condition."""

_WORD = re.compile(r"\w+(?:\+\+|#)?")
_UNSPACED_FRAME = re.compile(
    "如果|每当|当|我们?|问|关于|有关|相关|题|的时候|的话|的|时|について|に関する|の?質問|聞いた|とき|時|場合|には|では|[はの]$"
)
_OR = re.compile(r"[,;/、，]|或者?|\b(?:or|and|oder|und|ou|et|o|y|или|и)\b", re.I)
_EXCEPT = re.compile(
    r"\b(?:unless|except|other than|apart from|outside(?= of)|(?:any|every)thing but|not|non(?=-)|außer|nicht"
    r"|sauf|excepto|salvo|tranne|кроме)\b|n['’]t\b",
    re.I,
)

_SIGNS = {
    "question mark": "?",
    "exclamation mark": "!",
    "exclamation point": "!",
    "full stop": ".",
    "period": ".",
    "colon": ":",
    "slash": "/",
    "hashtag": "#",
}
_QUOTED = r"""(?<!\w)["'“‘„«「`]\s*(?P<quoted>.+?)\s*["'”’“»」`](?!\w)"""
_LITERAL = re.compile(
    rf"{_QUOTED}|(?P<sign>{'|'.join(_SIGNS)})|\bthe (?:word|phrase) (?P<word>\w+)"
    r"|(?:\b(?:start|begin|end|finish|prefix)\w* (?:[\w ]{1,20} )?with|\bi (?:say|type))"
    r" (?P<bare>[^\s'\"“‘„«`]+)$",
    re.I,
)
_STARTS = re.compile(r"\b(?:start|begin|prefix|open|anf[aä]ng|commen[cç]|empie[zc]|начина)", re.I)
_ENDS = re.compile(r"\b(?:end(?:s|ing|et)?\b|finish|termin|заканчива)", re.I)
_HAS = r"\b(?:contains?|includes?|has|have|paste|send|share|there(?:'s| is)) (?:you )?(?:an? |any |some )?"
_FORMS = {
    r"\b(?:all[ -]caps|in (?:caps|capitals|capital letters|upper ?case))\b": r"\A[^a-z]*[A-Z]{2}[^a-z]*\Z",
    rf"{_HAS}(?:numbers?|digits?)$": r"\d",
    rf"{_HAS}(?:links?|urls?)$": r"https?://|\bwww\.",
    rf"{_HAS}emojis?$": "[\U0001f300-\U0001faff\u2600-\u27bf]",
    rf"{_HAS}code blocks?$": "```",
    r"\byes(?:[ -]or[ -]|/|-)no\b": r"(?i)(?:^|[.!?\n] *)(?:is|are|was|were|do|does|did|has|have|should|will"
    r"|(?:can|could|would)(?! you))\b(?![^.?!]* or )[^.?!]*(?:\?|$)",
}
_LANGUAGES = {
    "ar": "arabic",
    "de": "german|deutsch",
    "en": "english",
    "es": "spanish|español",
    "fr": "french|français",
    "hi": "hindi",
    "it": "italian|italiano",
    "ja": "japanese",
    "ko": "korean",
    "nl": "dutch|nederlands",
    "pl": "polish",
    "pt": "portuguese|português",
    "ru": "russian|русски",
    "sv": "swedish",
    "tr": "turkish",
    "uk": "ukrainian",
    "zh": "chinese",
}
_WRITES_IN = (
    r"\b(?:i(?:'m| am)? (?:writ|ask|speak|talk|typ)\w*(?: (?:to )?you)?(?: something| a question)?(?: in)?"
    r"|(?:message|question|request)s? (?:is |are )?(?:written )?in"
    r"|ich (?:dir )?auf|écris en|escribo en|scrivo in) "
)


@dataclass(frozen=True, slots=True)
class Condition:
    """A request meets it if it has one of `subjects` and none of `exceptions`. No subjects means any."""

    subjects: tuple[str, ...]
    exceptions: tuple[str, ...]
    rule: Rule | None = None
    """A test of the request's text, for a condition such as "my message ends with ?"."""


def read_condition(when: str) -> Condition:
    wanted, *unwanted = _EXCEPT.split(when, maxsplit=1)
    if rule := _rule(when.strip().removesuffix(".").replace("’", "'")):
        is_negated = bool(_EXCEPT.search(re.sub(_QUOTED, "", when)))
        return Condition((), (), lambda request: rule(request) != is_negated)
    return Condition(_subjects(wanted), _subjects("".join(unwanted)))


def content_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word.casefold() not in FUNCTION_WORDS]


def stems(text: str) -> frozenset[str]:
    """The content words, less English endings, so that "dogs" finds "dog"."""
    return frozenset(
        re.sub(r"(?<=\w{3})(?:ing|ed|ies|es|(?<!s)s|e|y)$", "", word.casefold())
        for word in content_words(text)
    )


def _subjects(text: str) -> tuple[str, ...]:
    subjects = (" ".join(content_words(_UNSPACED_FRAME.sub(" ", part))) for part in _OR.split(text))
    return tuple(filter(None, subjects))


def _rule(when: str) -> Rule | None:
    patterns = [_literal_pattern(found, re.sub(_QUOTED, "", when)) for found in _LITERAL.finditer(when)]
    patterns = patterns or [form for phrase, form in _FORMS.items() if re.search(phrase, when, re.I)]
    if patterns:
        compiled = [re.compile(pattern) for pattern in patterns]
        return lambda request: any(pattern.search(request) for pattern in compiled)
    for code, names in _LANGUAGES.items():
        if re.search(rf"{_WRITES_IN}(?:{names})(?: schreibe)?$", when, re.I):
            return lambda request: _language(request) == code
    return None


def _literal_pattern(found: re.Match[str], frame: str) -> str:
    literal = found[found.lastgroup or 0]
    literal = _SIGNS[literal.lower()] if found["sign"] else literal
    before, after = (r"\b" if end.isascii() and end.isalnum() else "" for end in (literal[0], literal[-1]))
    if _STARTS.search(frame):
        before = r"\A"
    elif _ENDS.search(frame):
        after = r"[.!?]{0,3}\Z" if after else r"\Z"
    return f"(?i){before}{re.escape(literal)}{after}"


def _language(text: str) -> str:
    """The likeliest of the languages above. Among all, a short text is often taken for a rare dialect."""
    return str(next(code for code, _ in py3langid.rank(text) if code in _LANGUAGES))
