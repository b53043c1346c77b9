"""Cut a sentence into its wish, its condition and its reason, where the grammar is plain.

Every result is a stretch of the input, word for word.
"""

import re

from openclaw.lessons.rules import rules_of
from openclaw.lessons.wording import ALWAYS, BY_THE_WAY, FROM_NOW_ON, any_of, blank_quotes, has, without

_FILLER = any_of(
    r"no+|nope|nah|yes|yeah|ok(?:ay)?|oh|ugh|hey|hi|hello|hmm+|well|wait|look|listen|sorry|seriously|again"
    r"|honestly|great|good|nice|cool|perfect|thanks|thank you|thx|wrong"
    r"|(?:one (?:more )?|quick )thing(?: though| before i forget)?|new rule|(?:every|each) time|always"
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


def trimmed(sentence: str) -> str:
    """Without "No,", "by the way", "a rule for the future:" and the like at either end."""
    opening = _OPENING.match(blank_quotes(sentence))
    text = sentence[opening.end() if opening else 0 :]
    preamble, _, rest = text.partition(": ")
    if rest and _only_points(preamble):
        return trimmed(rest)
    closing = _CLOSING.search(blank_quotes(text))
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
    r"|stick|feel free|type(?= (?:everything|it|in|your|all)\b)"
    r"|i (?:just |always )?(?:want|prefer|need|only|like)|i'd|you (?:should|must|can)"
)
_VERB = r"(?!(?:about|of|for|to|in|on|at|with|from|and|or|is|\w+ing) )\w+ (?:me|it|them|an?|the|your)|no"
"""Any other order, known by the object that follows it."""
_NO_COMMA = re.compile(
    rf"(?:please )?(?P<when>(?:{_WHEN}|for|in|on) \S+(?: \S+)*?)(?<! to)(?<! you)(?<! i)(?<! a)(?<! the)"
    rf"(?<! and)(?<! or)(?<! about)(?<! me) (?P<text>(?:{_ORDER}) .+)",
    re.I,
)
_LEADING = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?P<when>(?:for|on|with) (?:[\w+#-]+ ){{1,3}}(?:questions|requests|topics))"
        rf" (?P<text>(?:{_ORDER}) .+)",
        rf"(?:please |only )?(?P<when>(?:{_WHEN}|{_FOR}) [^,:]+?(?:(?:, [\w-]+)+,? (?:or|and) [\w -]+?)?)"
        r"(?:, (?:and|which|as) (?:i|we) [^,]+(?=,))?"
        r"(?:[,:،] | [-–—] |—| then )(?:then )?(?P<text>.+)",
        _NO_COMMA.pattern,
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
    r"|writ(?:e|ing)|back|give|say|again|ever|something|everything|future|general|fact|short|possible|can|could|please|turn"
    r"|don|t|mind|love|god|goodness|sake|last|time|next|tu|vous|je|te|réponds|réponses|toutes|tes|du|mir|ich"
    r"|antwort\w*|allen|deinen|respond\w+|respuestas|todas|tus|mi|rispondi|ты|отвечаешь",
    re.I,
)
_NO_CONDITION = re.compile(
    r"in your (?:entire |whole )?(?:response|answer|reply)$|"
    r"in \w+ please|if you (?:always|never|could|would|kept|gave|left|didn't|\w+ed)\b|"
    r"\w+(?: time)? (?:in doubt|unsure|needed|necessary|relevant|you(?:'re| are)? (?:not|unsure|uncertain"
    r"|wrong|don'?t|do not|can'?t|cannot|aren'?t|need|have to|make a mistake|use|mention|cite|quote|guess)"
    r"|i(?:'m| am) wrong"
    r"|(?:you|u) (?:must|would\w*|could|can|will)(?:n't)?(?: mind| please|(?: possibly)? help it)?$"
    r"|you(?:'re| are) guessing|i (?:make a mistake|correct|point)"
    r"|(?:it|that)(?:'s| is) (?:not too|all the same|ok|okay|alright|all right|possible|no trouble)"
    r"|(?:my question|(?:some|any)thing(?: in my \w+)?|a request)"
    r" is (?:unclear|ambiguous|vague|not clear))\b",
    re.I,
)
_FRAME = re.compile(
    r"(?:(?:please|pl[sz]|(?:can|could|would|will) (?:you|u)|i(?:'d like| want| need) you to|make sure|that"
    rf"|always|and|next time|(?:{_EACH_TIME}) after),? )++(?=(?:{_WHEN}|for) )",
    re.I,
)
"""Words before a condition that ask for nothing themselves."""
_PREDICATE = re.compile(r"(?:ha(?:s|ve) to|should|must|needs|gets) (?!you\b|i\b)", re.I)
"""The rest of a sentence whose subject only looked like a condition: "Any poem, long or short, must…"."""
_ENDS_IN_A_VERB = re.compile(r"(?<!the )(?<!your )(?<!each )\b(?:answer|reply|respond|end|start)$", re.I)
_ANOTHER_ORDER = re.compile(rf", (?:{_ORDER}) ", re.I)
_BETWEEN_COMMAS = re.compile(rf"^(?!(?:{_WHEN}|{_FOR}) )[^,]+, (?P<when>(?:{_WHEN}) [^,]+), \w", re.I)


def split_condition(sentence: str) -> tuple[str, str | None]:
    """The wish, and the requests that it is for. "Whenever you answer" names all, so it is no condition."""
    blanked = blank_quotes(sentence)
    if (frame := _FRAME.match(blanked)) and (rest := split_condition(sentence[frame.end() :]))[1]:
        return rest
    if (aside := _BETWEEN_COMMAS.search(blanked)) and is_a_condition(aside["when"]):
        return sentence, sentence[slice(*aside.span("when"))]
    for pattern in (*_LEADING, *_TRAILING):
        if not (found := pattern.fullmatch(blanked)):
            continue
        text, when = (sentence[slice(*found.span(name))] for name in ("text", "when"))
        if runs_on := _run_on(sentence, found):
            return runs_on
        if _NO_CONDITION.match(found["when"]) or re.fullmatch(r"(?i)please\W*", text):
            break
        if _only_points(text) or _PREDICATE.match(text):
            continue
        if pattern in _TRAILING and _ANOTHER_ORDER.search(found["when"]):
            continue
        if _is_anywhere(when):
            return split_condition(trimmed(text)) if pattern in _LEADING else (sentence, None)
        if pattern in _TRAILING and _ENDS_IN_A_VERB.search(text):
            break
        return trimmed(text), when
    for pattern in _WITHIN:
        if (found := pattern.search(blanked)) and not _is_anywhere(found["when"]):
            return sentence, sentence[slice(*found.span("when"))]
    return sentence, None


def _run_on(sentence: str, found: re.Match[str]) -> tuple[str, str] | None:
    """The wish and its condition, if what seemed the condition goes on to the wish with no comma."""
    start, end = found.span("when")
    if not (inner := _NO_COMMA.fullmatch(found.string, start, end)):
        return None
    order, when = (sentence[slice(*inner.span(name))] for name in ("text", "when"))
    if not (has("^(?:please|always|never) ", order) or rules_of(order)) or _is_anywhere(when):
        return None
    is_leading = end <= found.start("text")
    if not (is_leading or found["text"].endswith(" so")):
        return None
    return trimmed(sentence[inner.start("text") :]), when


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
    blanked = blank_quotes(sentence)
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
    r"|next|below|above|deal|drill|plan|idea|way|let|treat|as|simple|small|quick|i|have|is|are|'s|goes|appl(?:y|ies)"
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
    r"|(?:questions|requests|(?:any|every) question)"
    r"(?: of mine| (?:that )?i (?:ask|have))? (?:about|on|regarding)"
    r"|for anything|for everything|^anything (?:about|on)"
    r"|(?:i|we)(?:'\w+)? (?:\w+ ){0,2}ask(?:ing)? (?:\w+ ){0,3}about)"
    rf" [^,:;.!?]+?(?:(?:, (?!(?:{_ORDER})\b)[\w-]+(?: [\w-]+)??)+,? (?:or|and) [\w -]+?)?"
    r"(?= quite | a lot| often|[,:;.!?]|$)"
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
    found = _SCOPE.fullmatch(blank_quotes(text))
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
    named = (text[slice(*found.span())] for found in _NAMED.finditer(blank_quotes(text)))
    return next(filter(is_a_condition, named), None)


def speaks_of_a_rule(sentence: str) -> bool:
    """Whether it announces or qualifies a wish, as "I have a preference" and "I mean" do."""
    return has(any_of(f"{_A_RULE}|the following|how you|i mean|i'?m talking about"), sentence)


def is_a_condition(when: str) -> bool:
    return not (_only_points(when) or _NO_CONDITION.match(blank_quotes(when)))


def _only_points(text: str) -> bool:
    """Whether it names neither a wish nor a scope, as in "this goes for everything"."""
    rest = without(any_of(f"{FROM_NOW_ON}|{_POINTER}"), blank_quotes(text))
    return _is_anywhere(rest) and not has(any_of("short|back|to me"), text)


def _is_anywhere(when: str) -> bool:
    return all(map(_ANYWHERE.fullmatch, re.findall(r"\w+", when)))
