"""Phrases that mark a wish as lasting or passing, and how to look for words outside a text's quotations.

They only place the cuts in a message, and serve the classifier as cues. They never decide that something is a
lesson.
"""

import re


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
    r"|before i forget|for (?:context|next time)|worth (?:knowing|remembering)(?: about me)?(?=[,:.!]|$)"
    r"|something to (?:know|remember|keep in mind)(?: about me)?(?=[,:])"
    r"|(?:please )?(?:remember|note|keep in mind|bear in mind|don'?t forget)"
    r"(?: that(?= \w)|(?=[,:]| (?:i|my|we|our)\b))|remember to"
    r"|au fait|pour info|übrigens|por cierto|a proposito|a propósito|aliás|trouwens"
    r"|кстати|запомни|merk dir|recuerda que|retiens que|ricorda che|lembre-se de que",
    "顺便说一下|记住|ちなみに|참고로",
)
_DAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
AN_END = any_of(
    r"(?:until|till|til)(?! (?:i|you|we|it|further|asked|told)\b)|for (?:now|the (?:moment|time"
    r" being|day|week(?:end)?))|(?<!from )(?<!starting )(?<!of )(?<!just )(?<!only )(?<!after )"
    r"(?:today|tonight)(?!'s|,? (?:or|and) (?:later|after|beyond|ever|any|all|in|from))|temporarily"
    rf"|through {_DAY}|this (?:week(?:end)?|month|morning|afternoon|evening|chat|conversation|session|thread)"
    r"|for the (?:next|rest of)|for (?:a|an|one|two|three|a few|\d+) (?:hour|day|week|month|while|bit)s?"
    r"|jusqu'(?:à|au)|(?<!d')aujourd'hui|cette semaine|pour l'instant|(?<!ab )heute|diese woche|vorerst"
    r"|bis (?:zum|morgen|ende|\w+tag|mittwoch)|hasta (?:el|mañana)|(?<!de )hoy|esta semana|por ahora|fino a"
    r"|oggi|questa settimana|até|hoje|vandaag|deze week|dzisiaj|сегодня|до (?:завтра|конца|пятницы)",
    "今天|这周|暂时|为止|今日は|今日だけ|今週|曜日まで|오늘|이번 주",
)
QUOTED = re.compile(
    r"\"[^\"]*\"|“[^”]*”|„[^“”]*[“”]|«[^»]*»|「[^」]*」|`[^`\n]*`|(?<!\w)['‘][^\n]{1,200}?['’](?!\w)"
)


def blank_quotes(text: str) -> str:
    """The text at the same length, with nothing to match inside its quotations."""
    return QUOTED.sub(lambda quote: "_" * len(quote[0]), text).replace("’", "'")


def has(pattern: str, text: str) -> bool:
    """Whether the pattern occurs outside the text's quotations."""
    return bool(re.search(pattern, blank_quotes(text), re.I))


def without(pattern: str, text: str) -> str:
    return re.sub(pattern, "", text, flags=re.I)


def clause_breaks(sentence: str) -> list[tuple[int, int]]:
    """The start and end of each gap between clauses."""
    gap = r"[,;:] +|[，；]| +[-–—]+ +|—| (?:but|so(?! much| many)|and) (?=\w)"
    return [found.span() for found in re.finditer(gap, blank_quotes(sentence))]
