"""Read a lesson's `when`: as a rule about a request's form, or as the subjects that it names."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

import py3langid

from openclaw.lessons.rules import LANGUAGES
from openclaw.lessons.wording import FROM_NOW_ON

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
    replying respond responding responses tell say make tips describe doing looking providing provide
    come mine now later
    wenn falls immer es um geht ich du dich dir mich mir wir nach zu zum zur bei beim für über von mit der die
    das den dem ein eine einen einem etwas frage fragen thema themen mein meine meinen meinem meiner ist und
    quand lorsque si je j tu te vous on le la les l un une de du des d sur pour dans à au aux il agit parle
    demande pose mon ma mes est que qu et
    cuando siempre yo el los las una del en sobre para por acerca pregunto pregunte pregunta preguntas hablo
    hable hablemos pido pida temas mi mis se trata y
    quando ti io lo gli di su sul sulla per nelle chiedo parlo domande mio mia è eu os em meu minha pergunto
    perguntar perguntas falo
    als wanneer ik het een over voor bij vraag vragen mijn gaat
    kiedy gdy jeśli pytam pytania
    когда если я о об про по в на для мой моя моей спрашиваю прошу вопрос вопросы вопросах речь идёт идет
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
"""Words that name no subject: those of grammar, and those that frame a condition."""

_WORD = re.compile(r"\w+(?:\+\+|#)?")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|i?ed|i?es|e|y)$")
_SHORT_SYLLABLE = re.compile(r"[^aeiou]+[aeiou][^aeiouwxy]")
_FRAME = re.compile(
    rf"(?i){FROM_NOW_ON}|\b(?:look\w* after|tak\w+ care of|deal\w* with)\b"
    r"|\b(?:my|the) (?:message|prompt)s?\b|\bwrit\w+ (?:to )?you\b|(?<=\w)fragen\b|에 (?:대해|대한|관한).*"
    "|如果|每当|当|我们?|问题?|关于|有关|相关|的时候|的话|的|时|について|に関する|の?質問(?:した|する)?|聞いた|とき|時|場合|には|では|[はの]$"
)
_OR = re.compile(r"[,;/、，]|或者?|\b(?:or|and|oder|und|ou|et|o|y|или|и)\b", re.I)
_EXCEPT = re.compile(
    r"\b(?:unless|except|other than|apart from|outside(?= of)|(?:any|every)thing but|not|non(?=-)|außer|nicht"
    r"|sauf|excepto|salvo|tranne|кроме)\b|n['’]t\b",
    re.I,
)

_SIGNS = {
    "question mark": r"[?？]",
    "exclamation (?:mark|point)": "[!！]",
    "(?:full stop|period)": r"\.",
    "colon": ":",
    "slash": "/",
    "hash(?:tag)?": "#",
    "(?:number|digit)": r"\d",
    "(?:link|url)": r"(?:https?://|\bwww\.)\S+",
    "emoji": "[\U0001f300-\U0001faff\u2600-\u27bf]\ufe0f?",
    "code block": "```",
}
_HAS = r"\b(?:with|ends? in|contains?|includes?|has|have|use|paste|send|share|there(?:'s| is))(?: you)?"
_QUOTED = re.compile(r"""(?<!\w)(?<!about )["'“‘„«「`](\S.*?)["'”“»」`](?![a-z])""")
_BARE = re.compile(
    r"(?:\b(?:start|begin|end|finish|prefix)\w* (?:[\w ]{1,20} )?with|\bi (?:say|type)|\bthe word)"
    r" (?!something|anything)(\S+)$",
    re.I,
)
_STARTS = re.compile(r"\b(?:start|begin|prefix|open|anf[aä]ng|commen[cç]|empie[zc]|начина)", re.I)
_ENDS = re.compile(r"\b(?:end(?:s|ing|et)?\b|finish|termin|заканчива)", re.I)
_CAPITALS = re.compile(r"\b(?:all[ -]caps|in (?:caps|capitals|capital letters|upper ?case))\b", re.I)
_WORD_COUNT = re.compile(
    r"\b(?:(under|(?:fewer|less|shorter) than)|over|(?:more|longer) than) (\d{1,6}) words"
)
_YES_OR_NO = re.compile(r"\byes(?:[ -]or[ -]|/|-)no\b", re.I)
_CLOSED_QUESTION = re.compile(
    r"(?:^|[.!?\n] ?)(?:is|are|was|were|do|does|did|has|have|should|will|(?:can|could|would)(?! you))\b"
    r"(?![^.?!]{0,200} or )[^.?!]{1,200}(?:\?|$)",
    re.I,
)
_ACTS = {
    "howto|instructions|steps": r"how (?:do|can|should|would) (?:i|you|we)|how to|steps|walk me through",
    r"explain|explanations?": r"explain\w*|why|how (?:does|do(?! i| you| we))|what (?:is|are) an?",
    r"compar\w+": r"compar\w+|differ\w*|vs|versus|(?:better|worse) than|which is \w+er|or .{1,40} better",
    r"recommend\w*|suggestions?": r"recommend\w*|suggest\w*|(?:a|any|some) good|(?:the|'s) best(?! way)"
    r"|should (?:i|we) (?:buy|get|watch|read|see|try|visit|play|listen)",
    r"lists?": r"^list|list (?:of|the|some|all|a few)|(?:name|give me) (?:some|a few|three|five|ten|\d+)",
    r"defin\w+": r"defin(?:e|ition)|meaning of|what does .{1,40} mean|^what(?:'s| is) (?:an? )?[\w-]+\W*$",
    r"opinions?": r"do you (?:think|prefer|reckon)|your (?:opinion|view|take|thoughts|favou?rite)",
    r"(?:paste |send )?(?:errors?(?: messages?)?|stack traces?)": r"\w*(?:error|exception)s?|traceback",
    r"greet\w*": r"^(?:hi|hello|hey|good (?:morning|afternoon|evening))",
    r"thanks?": r"^thanks?|(?:thanks|thank you)\W*$",
}
"""What a request may ask for on any topic. The embedder sees the topic, so these go by English wording."""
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
        is_negated = bool(_EXCEPT.search(_QUOTED.sub("", when)))
        return Condition((), (), lambda request: rule(request) != is_negated)
    return Condition(_subjects(wanted), _subjects("".join(unwanted)))


def act_pattern(subject: str) -> re.Pattern[str] | None:
    """How requests are worded, if the subject is a thing to do on any topic, such as to compare."""
    for name, wording in _ACTS.items():
        if re.fullmatch(name, subject, re.I):
            return re.compile(rf"\b(?:{wording})(?!\w)", re.I)
    return None


def content_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word.casefold() not in FUNCTION_WORDS]


def stems(text: str) -> list[str]:
    """The words, in lower case and less English endings, so that "Dogs" finds "dog"."""
    return [_stem(word) for word in _WORD.findall(text.casefold())]


def keywords(text: str) -> frozenset[str]:
    """The stems of the content words."""
    return frozenset(stems(" ".join(content_words(text))))


def _stem(word: str) -> str:
    """Inflections only. A full stemmer would also join "universe" and "university"."""
    word = re.sub(r"(?<=\w\w[^se])s$", "", word)
    stem = _ENDING.sub("", word)
    if stem == word:
        return word
    if _SHORT_SYLLABLE.fullmatch(stem):  # "baking" is "bake", and "care" is not "car"
        return stem + ("y" if word[len(stem) :] in ("y", "ies", "ied") else "e")
    return re.sub(r"([bgmnpt])\1$", r"\1", stem) if word.endswith(("ing", "ed")) else stem


def _subjects(text: str) -> tuple[str, ...]:
    text = re.sub(r"(?i)\bhow to do (?:some|any)?things?\b", "howto", text)
    parts = _OR.split(re.sub(r"(?i)\b(e(?=-mail)|how(?=-to))-", r"\1", text))
    subjects = (" ".join(content_words(_FRAME.sub(" ", part))) for part in parts)
    return tuple(filter(None, subjects))


def _rule(when: str) -> Rule | None:
    if pattern := _text_pattern(when):
        return lambda request: bool(pattern.search(request))
    if _CAPITALS.search(when):
        return str.isupper
    if _YES_OR_NO.search(when):
        return lambda request: bool(_CLOSED_QUESTION.search(request))
    if count := _WORD_COUNT.search(when):
        compare = operator.lt if count[1] else operator.gt
        return lambda request: compare(len(request.split()), int(count[2]))
    for code, (names, _) in LANGUAGES.items():
        if re.search(rf"{_WRITES_IN}(?:{names})(?: schreibe)?$", when, re.I):
            return lambda request: _language(request) == code
    return None


def _text_pattern(when: str) -> re.Pattern[str] | None:
    """What a request must hold, start with or end with, if the condition quotes it or names a sign."""
    frame = _QUOTED.sub("", when)
    ends = bool(_ENDS.search(frame))
    options = (
        [_literal(text.strip(), ends) for text in _QUOTED.findall(when)]
        or [sign for name, sign in _SIGNS.items() if re.search(rf"(?i){_HAS} (?:an? |any )?{name}s?$", when)]
        or [_literal(text, ends) for text in _BARE.findall(when)]
    )
    if not options:
        return None
    before, after = (r"\A", "") if _STARTS.search(frame) else ("", r"\Z" if ends else "")
    return re.compile(f"{before}(?:{'|'.join(options)}){after}", re.I)


def _literal(text: str, ends: bool) -> str:
    before, after = (r"\b" if end.isascii() and end.isalnum() else "" for end in (text[0], text[-1]))
    return before + re.escape(text) + after + ("[.!?]{0,3}" if after and ends else "")


def _language(text: str) -> str:
    """The likeliest of the languages above. Among all, a short text is often taken for a rare dialect."""
    return str(next(code for code, _ in py3langid.rank(text) if code in LANGUAGES))
