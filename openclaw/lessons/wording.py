"""Cut a message into the person's own sentences, and a sentence into its wish and its condition.

Every result is a stretch of the input, word for word. The phrases here only place the cuts, and serve the
classifier as cues. They never decide that something is a lesson.
"""

import re
from dataclasses import dataclass

READ_CHARS = 100_000
_LONGEST_SENTENCE = 400
_AT_EACH_END = 6
"""How many sentences are read at the start of a long message, and how many at its end."""


def any_of(phrases: str, unspaced: str = "(?!)") -> str:
    """A pattern for whole `phrases`, or for `unspaced` ones, whose script marks no word boundaries."""
    return rf"(?:(?<!\w)(?:{phrases})(?!\w)|{unspaced})"


FROM_NOW_ON = any_of(
    r"(?<!years )(?<!days )(?<!weeks )from (?:now|here|today|this point) ?(?:on(?:wards?| out)?|forward)?"
    r"|(?:going|moving) forwards?"
    r"|(?:in|for) (?:the )?future(?! \w+s\b)(?: reference)?|henceforth|starting (?:now|today)"
    r"|as a (?:general )?rule"
    r"|(?:à|a) partir d(?:e maintenant|'aujourd'hui|e ahora|e agora|e hoy)|désormais|dorénavant|à l'avenir"
    r"|ab (?:jetzt|sofort|heute)|in zukunft|(?:zu)?künftig|von (?:nun|jetzt) an|de ahora en adelante"
    r"|d'ora in (?:poi|avanti)|da ora in poi|(?:de agora em|daqui (?:pra|para|em)) (?:diante|frente)"
    r"|voortaan|vanaf nu|od teraz|från och med nu|bundan (?:sonra|böyle)|mulai sekarang"
    r"|с этого момента|отныне|впредь|в дальнейшем|відтепер|من الآن(?: فصاعدا?ً?)?",
    "从现在(?:开始|起)|以后|今后|今後は?|これからは?|앞으로는?|이제부터|अब से",
)
ALWAYS = any_of(
    r"always|never|ever|every|whenever|any ?more|no more|by default|toujours|jamais|immer|nie(?:mals)?"
    r"|siempre|nunca|sempre|mai|altijd|nooit|zawsze|nigdy|alltid|aldrig|her zaman|asla|selalu"
    r"|всегда|никогда|завжди|دائما?ً?",
    "总是|永远|始终|每次|一律|いつも|常に|必ず|항상|절대|हमेशा",
)
BY_THE_WAY = any_of(
    r"btw|by the way|fyi|for (?:the record|reference|your information)|just so you know|so you know"
    r"|(?:please )?(?:remember|note|keep in mind|bear in mind|don'?t forget)"
    r"(?: that(?= \w)|(?=[,:]| (?:i|my|we|our)\b))|remember to"
    r"|au fait|pour info|übrigens|por cierto|a proposito|a propósito|aliás|trouwens"
    r"|кстати|запомни|merk dir|recuerda que|retiens que|ricorda che|lembre-se de que",
    "顺便说一下|记住|ちなみに|참고로",
)
_DAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
AN_END = any_of(
    r"(?:until|till|til)(?! (?:i|you|we|it|further|asked|told)\b)|for (?:now|the (?:moment|time"
    r" being|day|week(?:end)?))|(?<!from )(?<!starting )(?<!of )today(?!'s)|tonight|temporarily"
    rf"|through {_DAY}|this (?:week(?:end)?|month|morning|afternoon|evening|chat|conversation|session|thread)"
    r"|for the (?:next|rest of)|for (?:a|an|one|two|three|a few|\d+) (?:hour|day|week|month|while|bit)s?"
    r"|jusqu'(?:à|au)|(?<!d')aujourd'hui|cette semaine|pour l'instant|(?<!ab )heute|diese woche|vorerst"
    r"|bis (?:zum|morgen|ende|\w+tag|mittwoch)|hasta (?:el|mañana)|(?<!de )hoy|esta semana|por ahora|fino a"
    r"|oggi|questa settimana|até|hoje|vandaag|deze week|dzisiaj|сегодня|до (?:завтра|конца|пятницы)",
    "今天|这周|暂时|为止|今日は|今日だけ|今週|曜日まで|오늘|이번 주",
)
_FILLER = any_of(
    r"no+|nope|nah|yes|yeah|ok(?:ay)?|oh|ugh|hey|hi|hello|hmm+|well|wait|look|listen|sorry|seriously|again"
    r"|honestly|great|good|nice|cool|perfect|thanks|thank you|thx|wrong|one (?:more )?thing(?: though)?"
    r"|new rule|(?:every|each) time|always"
    r"|in general|non|nein|merci|danke|gracias|grazie|obrigad[oa]|não|nee|нет|спасибо",
    "不对|谢谢|いいえ|ありがとう",
)
_OPENING = re.compile(
    rf"(?:[\s,:;!.，、：—–-]|{_FILLER}(?= ?[,:;!，、—–]| - | (?:but|and)\b)|{FROM_NOW_ON}|{BY_THE_WAY}"
    rf"|{any_of('and|but|also|so|oh|ok|okay|actually|p[.]?s')})*",
    re.I,
)
_AFTERTHOUGHT = any_of(
    "thanks|thank you|thx|though|ok|okay"
    "|(?<=, )(?:please |so )?(?:remember|don'?t forget|keep|bear|note) (?:that|this|it)(?: in mind)?"
    "|(?<=, )(?:remember|don'?t forget)"
    "|(?:and )?not (?:only|just) (?:for )?(?:now|here|today|(?:this )?once|this (?:time|one))"
)
_CLOSING = re.compile(rf"(?:[\s,;，]+(?:{FROM_NOW_ON}|{BY_THE_WAY}|{_AFTERTHOUGHT}))+[\s.!?:]*$", re.I)

QUOTED = re.compile(
    r"\"[^\"]*\"|“[^”]*”|„[^“”]*[“”]|«[^»]*»|「[^」]*」|`[^`\n]*`|(?<!\w)['‘][^\n]{1,200}?['’](?!\w)"
)
_BLOCK = re.compile(
    r"(```|~~~|\"\"\"|''')(?![.,)]).*?(?:\1|\Z)|<!--.*?(?:-->|\Z)|<<<.*?(?:<<<END[^\n]*|\Z)"
    r"|^[ \t]*<([A-Za-z][\w:-]{0,60})[^<>]{0,500}>.*?(?:</\2>|\Z)"
    r"|<([A-Za-z][\w:-]{0,60})[^<>]{0,500}>.{0,2000}?</\3>"
    r"|^\[([A-Za-z][\w -]{0,60})[^\]\n]{0,200}\](?:.{0,2000}?\[/\4\]|[ \t]*\n.*)|^(?:-{3,}|={3,})[^\n]*\n.*"
    r"|^[ \t]*[\"“«][^\"“”«»]{40,}[\"”»][ \t]*$",
    re.S | re.M,
)
_NOT_PROSE = re.compile(
    r"^(?:\s*(?:>|#|//|/\*|\$ |[A-Z]{4,}\b[:\]]|\[?\d{2,4}[-:/]\d\d)|\t| {4}(?! *[-*•]))"
    r"|[{};]\s*$|\w ?[=!]= ?\w| = "
)
_BULLET = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s+")
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\b[DM]r)(?<!\bM[sr]s)(?<!\bMs)(?<!\bSt)(?<!\bProf)(?<!\b[A-Z])"
    r"[.!?؟।]++(?=\s)|[。！？]++"
)


@dataclass(frozen=True, slots=True)
class Prose:
    """What a person typed in a message, without what was pasted into it."""

    sentences: list[str]
    """In order. An empty one stands for code, a quotation, a client's block or a part left unread."""
    has_material: bool


def read_prose(words: str) -> Prose:
    """Split a message. The work is bounded whatever its length."""
    found: list[str] = []
    for line in _BLOCK.sub("\n\0\n", words[:READ_CHARS]).splitlines():
        if line == "\0" or len(line) > 10 * _LONGEST_SENTENCE or _NOT_PROSE.search(line):
            parts = [""]
        else:
            parts = _split(line)
        for part in parts:
            if part or found[-1:] != [""]:
                found.append(part)
    if len(found) > 2 * _AT_EACH_END or len(words) > READ_CHARS:
        # The end of a long message is the person's own only if no colon in the unread part began a paste.
        rest = found[_AT_EACH_END:]
        is_own = len(words) <= READ_CHARS and not any(s.endswith(":") for s in rest[:-_AT_EACH_END])
        return Prose([*found[:_AT_EACH_END], *(rest[-_AT_EACH_END:] if is_own else [])], True)
    return Prose(found, "" in found)


def every_sentence(text: str) -> list[str]:
    """Of a text that is all the person's own, but for its headings."""
    return [part for line in text.splitlines() for part in _split(line) if part and not part.endswith(":")]


def _split(line: str) -> list[str]:
    line = line[bullet.end() :] if (bullet := _BULLET.match(line)) else line
    ends = [end.end() for end in _SENTENCE_END.finditer(_blanked(line))]
    parts = []
    for start, end in zip([0, *ends], [*ends, len(line)], strict=True):
        sentence = line[start:end].strip()
        heading, colon, rest = sentence.partition(": ")
        is_heading = colon and len(heading) <= _LONGEST_SENTENCE and scope_set_by(heading)
        parts += [f"{heading}:", rest.strip()] if is_heading else [sentence]
    return [part if len(part) <= _LONGEST_SENTENCE else "" for part in parts if any(map(str.isalpha, part))]


def _blanked(text: str) -> str:
    """The text at the same length, with nothing to match inside its quotations."""
    return QUOTED.sub(lambda quote: "_" * len(quote[0]), text).replace("’", "'")


def has(pattern: str, text: str) -> bool:
    """Whether the pattern occurs outside the text's quotations."""
    return bool(re.search(pattern, _blanked(text), re.I))


def without(pattern: str, text: str) -> str:
    return re.sub(pattern, "", text, flags=re.I)


def clause_breaks(sentence: str) -> list[tuple[int, int]]:
    """The start and end of each gap between clauses."""
    gap = r"[,;:] +|[，；]| +[-–—]+ +|—| (?:but|so(?! much| many)|and) (?=\w)"
    return [found.span() for found in re.finditer(gap, _blanked(sentence))]


def trimmed(sentence: str) -> str:
    """Without "No,", "by the way", "a rule for the future:" and the like at either end."""
    opening = _OPENING.match(_blanked(sentence))
    text = sentence[opening.end() if opening else 0 :]
    preamble, _, rest = text.partition(": ")
    if rest and _only_points(preamble):
        return trimmed(rest)
    closing = _CLOSING.search(_blanked(text))
    return text[: closing.start() if closing else None].strip() or sentence


_EACH_TIME = r"w[he]{1,3}n ?e?ve?r|(?:any|ev[er]{1,3}y|each) ?time"
_WHEN = (
    rf"{_EACH_TIME}|w[he]{{1,2}}n|if|next time(?= i ask| we )|while"
    r"|where(?= .* (?:concerned|involved))|as far as|quand|lorsqu(?:e|'\w+)|si|chaque fois que"
    r"|(?:immer )?wenn|falls|cuando|(?:siempre|sempre|cada vez|toda vez) que|quando|se|ogni volta che|als"
    r"|wanneer|kiedy|gdy|jeśli|när|kalau|jika|когда|если|коли|عندما|إذا|जब"
)
_FOR = (
    r"for|in|on|with|about|regarding|as for|during|any(?:thing)?|pour|dans|bei|für|para|en|per|nelle|nei|em"
    r"|voor|bij|przy|w|для|в|на"
)
_REQUESTS = (
    r"questions?|requests?|topics?|quer(?:y|ies)|problems|tasks|matters|stuff|advice|recipes?|e-?mails?|code"
    r"|scripts|snippets|poems|stories|essays|cover letters|summaries|translations"
    r"|reviews|commit messages|reports"
    r"|itineraries|tips|posts|homework|\w+-related|recettes|\w*fragen|rezepten?|preguntas|recetas|domande|ricette"
    r"|perguntas|receitas"
)
_PIECE = r"(?:e-?mail|letter|poem|essay|script|snippet|recipe|translation|review|report|post)s?|stor(?:y|ies)"
_ORDER = (
    r"always|never|please|pl[sz]|just|only|don'?t|do not|give|use|list|answer|reply|respond|start|begin"
    r"|end|finish|add|include|keep|show|put|tell|remind|skip|be|make|mention|say|explain|write|assume|avoid"
    r"|stick|feel free"
    r"|i (?:just |always )?(?:want|prefer|need|only|like)|i'd|you (?:should|must|can)"
)
_VERB = r"(?!(?:about|of|for|to|in|on|at|with|from|and|or|is|\w+ing) )\w+ (?:me|it|them|an?|the|your)|no"
"""Any other order, known by the object that follows it."""
_LEADING = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?P<when>(?:for|on|with) (?:[\w+#-]+ ){{1,3}}(?:questions|requests|topics))"
        rf" (?P<text>(?:{_ORDER}) .+)",
        rf"(?:please |only )?(?P<when>(?:{_WHEN}|{_FOR}) [^,:]+?(?:(?:, [\w-]+)+,? (?:or|and) [\w -]+?)?)"
        r"(?:, (?:and|which|as) (?:i|we) [^,]+(?=,))?"
        r"(?:[,:،] | [-–—] |—| then )(?:then )?(?P<text>.+)",
        rf"(?:please )?(?P<when>(?:{_WHEN}|for|in|on) \S+(?: \S+)*?)(?<! to)(?<! you)(?<! i)(?<! a)(?<! the)"
        rf"(?<! and)(?<! or)(?<! about)(?<! me) (?P<text>(?:{_ORDER}) .+)",
        rf"(?P<when>(?:{_WHEN}) (?:\S+ ){{1,4}}?(?:about|for)(?: \S+)+?) (?P<text>(?:{_VERB}) .+)",
        r"(?P<when>.+?(?:的时候|时|的话|问题|ときは|時は|場合は|には|では|たら))[，、,] ?(?P<text>.+)",
        r"(?P<when>.+?(?:때는?|질문에는|보면|[ıiuü]mda|[ıiuü]mde|sorularında)),? (?P<text>.+)",
        rf"(?P<when>(?:[\w-]+ ){{1,2}}(?:{_REQUESTS}))(?::| [-–—]) (?P<text>.+)",
        r"(?P<when>(?:bei|für) (?:\w+ )?(?:\w*fragen|rezepten?)) (?P<text>(?!zu|über|nach).+)",
    )
]
_TRAILING = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<text>\S+ .+?),? (?P<when>(?:unless|except) (?:\S+ ){1,4}?(?:about|for an?) .+?)[.!?]*",
        rf"(?P<text>\S+ .+?)(?:,? but |, | \()(?:only|just|at least) (?P<when>(?:{_WHEN}|for) .+?)[.!?)]*",
        r"(?P<text>\S+ .+?)(?<! me)(?<! even)(?<! except)(?<! as)(?<! check)(?<! checking)(?<! ask)"
        r"(?<! asking)(?<! it),?(?: but)?(?: only)?"
        rf" (?P<when>(?:{_WHEN}) (?:i|i'm|we|we're|you|you're|it|it's|the|my|a|asked|\w+ing|je|j'\w+|on|tu"
        r"|ich|es|du|te|me|le|ti|eu|ik|я|pregunt\w+|habl\w+|chiedo) .+?)[.!?]*",
        rf"(?P<text>\S+ .+?),? (?P<when>(?:for|in|on|to|pour|dans|bei|para|per|nelle) "
        rf"(?:(?!(?:for|in|on|with|to|a|an|the) )[\w+#-]+ ){{0,3}}(?:{_REQUESTS})"
        r"(?: (?:about|on|de|di|sobre|zu[mr]?) .+?)?)[.!?]*",
        r"(?P<text>\S+ .+?),? (?P<when>(?:for|on|in) (?:anything|everything) .+?)[.!?]*",
        rf"(?P<text>\S+ .+?),? (?P<when>(?:{_EACH_TIME}|where(?= .* (?:concerned|involved))) \S+ .+?)[.!?]*",
    )
]
_ALL = r"(?:(?:all|any|every|each|my|your|of) )*+"
_WITHIN = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"^(?P<when>(?:[\w+#-]+ ){{0,3}}(?:{_REQUESTS})(?: (?:about|on)(?: \S+){{1,3}}?)?)"
        r" (?:should|must|needs? to|ha(?:ve|s) to|gets?) ",
        rf"\b(?:answers?|repl(?:y|ies)|responses?|(?:answer|to) {_ALL}questions?)"
        r" (?P<when>about(?: \S+){1,3}?) "
        rf"(?:with|in|by|under|to|should|must|short|brief|{ALWAYS})\b",
        rf"\b(?:answer|(?:answers?|repl(?:y|ies)|respond|responses?) to) {_ALL}"
        r"(?P<when>(?:(?!with |in |follow|yes)[\w+#-]+ ){1,2}questions?) \w",
        rf"\b(?:keep|start|begin|end|finish) {_ALL}"
        r"(?P<when>(?!(?:giv|mak|writ|us|padd|end|start)ing|with|the|short|long)"
        r"[\w+#-]+ (?:answers?|replies)) \w",
        rf"\b(?:sign|write|start|begin|end|finish|keep|format) {_ALL}"
        rf"(?P<when>(?:(?!with |in |the |an? )[\w+#-]+ )?(?:{_REQUESTS})) (?:with|in|as|under|short|brief)\b",
        rf"\b(?:every|each|all) {_ALL}(?:the )?(?P<when>(?:[\w+#-]+ )?(?:{_PIECE}))"
        r" (?:(?:that )?you|with|in|as)\b",
    )
]
"""A condition that is part of the wish's own grammar, as in "keep legal answers short"."""
_ANYWHERE = re.compile(
    rf"{_WHEN}|{_FOR}|to|your?|i|me|my|we|us|our|all|any|every|each|single|entire|whole|of"
    r"|the|an?|at|and|or|are|is|do|re"
    r"|it|s|ask\w*|answer\w*|repl\w+|respon\w+|talk\w*|speak\w*|chat\w*|conversations?|messages?|questions?"
    r"|writ(?:e|ing)|back|give|say|something|everything|future|general|fact|short|possible|can|could|please|turn"
    r"|don|t|mind|love|god|goodness|sake|last|time|next|tu|vous|je|te|réponds|réponses|toutes|tes|du|mir|ich"
    r"|antwort\w*|allen|deinen|respond\w+|respuestas|todas|tus|mi|rispondi|ты|отвечаешь",
    re.I,
)
_NO_CONDITION = re.compile(
    r"in your (?:entire |whole )?(?:response|answer|reply)$|"
    r"in \w+ please|if you (?:always|never|could|would|kept|gave|left|didn't|\w+ed)\b|"
    r"\w+(?: time)? (?:in doubt|unsure|needed|necessary|relevant|you(?:'re| are)? (?:not|unsure|uncertain"
    r"|wrong|don'?t|do not|can'?t|cannot|aren'?t|need|have to|make a mistake|use|mention|cite|quote|guess)"
    r"|i(?:'m| am) wrong|i (?:make a mistake|correct|point)"
    r"|(?:my question|something|a request) is (?:unclear|ambiguous|vague|not clear))\b",
    re.I,
)
_FRAME = re.compile(
    r"(?:(?:please|pl[sz]|(?:can|could|would|will) (?:you|u)|i(?:'d like| want| need) you to|make sure|that"
    rf"|always|and|next time|(?:{_EACH_TIME}) after),? )++(?=(?:{_WHEN}|for) )",
    re.I,
)
"""Words before a condition that ask for nothing themselves."""
_ANOTHER_ORDER = re.compile(rf", (?:{_ORDER}) ", re.I)
_BETWEEN_COMMAS = re.compile(rf"^(?!(?:{_WHEN}|{_FOR}) )[^,]+, (?P<when>(?:{_WHEN}) [^,]+), \w", re.I)


def split_condition(sentence: str) -> tuple[str, str | None]:
    """The wish, and the requests that it is for. "Whenever you answer" names all, so it is no condition."""
    blanked = _blanked(sentence)
    if (frame := _FRAME.match(blanked)) and (rest := split_condition(sentence[frame.end() :]))[1]:
        return rest
    if (aside := _BETWEEN_COMMAS.search(blanked)) and _is_a_condition(aside["when"]):
        return sentence, sentence[slice(*aside.span("when"))]
    for pattern in (*_LEADING, *_TRAILING):
        if not (found := pattern.fullmatch(blanked)):
            continue
        text, when = (sentence[slice(*found.span(name))] for name in ("text", "when"))
        if _NO_CONDITION.match(found["when"]) or re.fullmatch(r"(?i)please\W*", text):
            break
        if _only_points(text) or (pattern in _TRAILING and _ANOTHER_ORDER.search(found["when"])):
            continue
        if _is_anywhere(when):
            return split_condition(trimmed(text)) if pattern in _LEADING else (sentence, None)
        if pattern in _TRAILING and re.search(r"(?i)\b(?:answer|reply|respond|end|start)$", text):
            break
        return trimmed(text), when
    for pattern in _WITHIN:
        if (found := pattern.search(blanked)) and not _is_anywhere(found["when"]):
            return sentence, sentence[slice(*found.span("when"))]
    return sentence, None


_SUBJECT = r"(?:i|it|they|we|that|you)(?:'?(?:m|s|re|ve|ll|d))?|my|our"
_REASON_FIRST = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?P<reason>(?:because|since|as|given that|seeing as) (?:{_SUBJECT}) [^,]+), (?P<rest>.+)",
        rf"(?!(?:{_WHEN}|{_FOR}|{_ORDER}) )(?P<reason>\S+ .+?),? so,? (?!(?:much|many|that) )(?P<rest>.+)",
    )
]
_REASON_LAST = re.compile(
    r"(?<!just)(?<!only)(?:,? \(?(?:because|b?co[sz]|cuz|bc|since|as(?= i'm| i am)"
    r"|so(?: that)?(?= i | we ))|, as)"
    rf" (?=(?:{_SUBJECT}|the|those|these) )"
    rf"|(?:[,;]| [-–—]) (?=(?:{_SUBJECT}) (?-i:[a-z',]+(?: [a-z',]+)+)\W*$)",
    re.I,
)
"""A statement that is only tacked on counts as a reason if it holds no name, number or quotation."""


def split_reason(sentence: str) -> tuple[str, str] | None:
    """The wish and why it is wanted, if the grammar reads like "I'm tired, so be brief"."""
    blanked = _blanked(sentence)
    for pattern in _REASON_FIRST:
        if found := pattern.fullmatch(blanked):
            return trimmed(sentence[found.start("rest") :]), sentence[slice(*found.span("reason"))]
    for gap in _REASON_LAST.finditer(blanked):
        wish = trimmed(sentence[: gap.start()])
        if not has(rf"^(?:{_WHEN}|{_FOR}) ", wish) or split_condition(wish)[0] != wish:
            return wish, sentence[gap.end() :]
    return None


_A_RULE = r"rules?|polic(?:y|ies)|requests?|instructions?|preferences?|favou?r|notes?|thing|something"
_POINTER = (
    rf"{_A_RULE}|this|thats?|these|it|here|the|following|same|a|an|one|another|my|new|standing|general"
    r"|next|below|above|simple|small|quick|i|have|is|are|'s|goes|appl(?:y|ies)"
    r"|holds|do|so|remember|keep|bear|(?<=in )mind|in(?= mind)|follow|use|want|mean|only|just|always|please"
    r"|and|but|you|what|at least|to(?= (?:do|follow|remember|keep))"
)
_SCOPE = re.compile(
    rf"(?P<lead>(?:(?:{_POINTER})\b[ ,]*+)*?)(?:for (?=(?:{_WHEN}) ))?"
    rf"(?P<when>(?!in mind|to keep|s[ie] )(?:{_WHEN}|{_FOR}|to) (?:[^,:?]|, (?=\w+(?:,| or| and) ))+?)"
    rf"(?P<tail>(?: only)?(?:, not .+|,(?: (?:{_POINTER})\b(?:'s)?)++)?)[.!:]*",
    re.I,
)
_SAYS = r"ask(?:ing)?|talk(?:ing)?|chat(?:ting)?|discuss(?:ing)?|mention|bring|get on ?to|paste|send|need"
_NAMED = re.compile(
    rf"\b(?:(?:{_WHEN}) (?:(?:i|we)(?:'?\w\w?)? (?:\w+ )?(?:{_SAYS})"
    r"|it(?:'?s| is| comes) (?:about|to)|(?:the|my) (?:topic|subject|question|conversation))"
    r"|(?:questions|requests|(?:any|every) question) (?:about|on|regarding)"
    r"|for anything|for everything|^anything (?:about|on)"
    r"|(?:i|we)(?:'\w+)? (?:\w+ ){0,2}ask(?:ing)? (?:\w+ ){0,3}about)"
    r" [^,:;.!?]+?(?= quite | a lot| often|[,:;.!?]|$)"
    rf"|\b(?:for|on|about|to|handle) {_ALL}[\w+#]+ (?:questions|topics)|\b\w+[- ]related",
    re.I,
)
"""Words that name some of the person's requests, wherever they stand."""
THOSE = any_of(
    rf"(?:{_WHEN}) (?:i|we) do(?=,| (?:{_ORDER}))|(?:for|in|on|with) (?:all )?(?:those|these|such)"
    rf"(?: (?:{_REQUESTS}|cases|ones)|(?=\W*$|,| (?:{_ORDER})))"
)
"""A condition that only refers to requests that were named before."""


def scope_set_by(sentence: str) -> str | None:
    """The condition of a sentence that has no wish of its own, such as "Here is a rule for recipes"."""
    text = trimmed(sentence)
    found = _SCOPE.fullmatch(_blanked(text))
    if not found or _is_anywhere(without(any_of("this|that|one|here"), found["when"])):
        return None
    when = text[slice(*found.span("when"))]
    if not (found["lead"] or found["tail"]):
        is_whole = sentence.endswith(":") or has(
            rf"(?:\babout \S+|^for \S+ (?:{_REQUESTS})|^about .*questions.*)$", when
        )
        return when if is_whole and split_condition(when)[0] == when else None
    if found["tail"] and split_condition(when)[0] != when:
        return None
    names_requests = has(any_of(f"^(?:{_WHEN}|for)|{_REQUESTS}"), when)  # unlike "always do it in French"
    return when if names_requests or "appl" in found["lead"] else None


def requests_named(sentence: str) -> str | None:
    """Words such as "questions about tax", which name some requests and not all."""
    text = without(r"\b(?:even|except|unless|no matter|whatever|regardless)\b[^,:]*", trimmed(sentence))
    named = (text[slice(*found.span())] for found in _NAMED.finditer(_blanked(text)))
    return next(filter(_is_a_condition, named), None)


def speaks_of_a_rule(sentence: str) -> bool:
    """Whether it announces or qualifies a wish, as "I have a preference" and "I mean" do."""
    return has(any_of(f"{_A_RULE}|the following|how you|i mean|i'?m talking about"), sentence)


def hints_at_a_scope(sentence: str) -> bool:
    """Whether it has a condition that names some requests, even if `scope_set_by` cannot cut that out."""
    found = re.search(rf"(?i)\b(?:{_WHEN}|for|about) .*", _blanked(trimmed(sentence)))
    return found is not None and not _only_points(found[0])


def _is_a_condition(when: str) -> bool:
    return not (_only_points(when) or _NO_CONDITION.match(_blanked(when)))


def _only_points(text: str) -> bool:
    """Whether it names neither a wish nor a scope, as in "this goes for everything"."""
    rest = without(any_of(f"{FROM_NOW_ON}|{_POINTER}"), _blanked(text))
    return _is_anywhere(rest) and not has(any_of("short|back|to me"), text)


def _is_anywhere(when: str) -> bool:
    return all(map(_ANYWHERE.fullmatch, re.findall(r"\w+", when)))
