"""Read a message's sentences together: which one is the wish, and which only frames it.

A *frame* gives no instruction. It says that the one beside it is to last, or where that applies: "Here is a
rule for recipes", "Not only this time". Beside one, words that would be an edit are a wish.
"""

import re

from openclaw.lessons import clauses, wording
from openclaw.lessons.classifier import FACTS, WISHES, WORK, Act, Classifier, Sentence

_LASTING = Act.RULE, Act.HABIT, Act.VAGUE
_REACH = 2
"""How many sentences away from its wish a frame may stand."""
_NAMES_A_SCOPE, _MAY_NAME_A_SCOPE = 0.5, 0.35
_DOUBT_IN_A_WISH = 0.12
"""An instruction's own words look like a subject too: "use British spelling"."""
_PLAINLY = 0.85
_AS_INSTRUCTION = {Act.MANNER: 1.0, Act.HABIT: 1.0, Act.RULE: 1.0, Act.EDIT: 0.8, Act.TASK: 0.3}
"""Beside a frame, how likely a sentence that seems to do this is the instruction."""
_FOR_ALL = wording.any_of(
    r"(?<!not )(?<!not for )(?:(?:for|to|about|on|with) (?:every|any)thing(?= *[,.!;]|$| i ask\W*$| at all)"
    r"|(?:any|every|all) (?:topic|subject)s?|whatever the \w+|no matter (?:what|the)"
    r"|across the board|even (?:when|if))"
)
_ANNOUNCES = wording.any_of(r"^(?!.*\b(?:that|same|make)\b).*(?:rule|instruction|following|this for|about)")
_THIS_IS_HOW = r"\b(?:this|here|that)(?:'s| is) how (?:i|we)\b[^:]*:?$"
_FOR_A_KIND = wording.any_of(
    r"^(?:for|on|with) (?:all |any )?(?:my )?(?!th|\d|both|some|other)[\w+#-]+ (?:questions|requests|topics)"
)
_ALWAYS_AS_ORDER = r"(?<!you )(?<!it )(?<!i )\b(?:always|never) (?!\w+(?:[^s]s|ed)\b)[^?]+$"
"""Unlike the report "it always fails"."""
_TWO_CLAUSES = r", but |\bso \w+ \w+ (?:them|it)\b"
"""A subject in one of them may not be the other's: "Be brief, but for law give every detail"."""
_EACH_TIME_I_ASK = r"^(?:when(?:ever)?|(?:any|every) ?time) i ask\b"
_ASKS_FOR = r"^(?:please|(?:can|could|would|will) (?:you|u))\b"
_NARROWS = r"^(?:\w+,? )?(?:only|just(?= for| when| if)|at least|i mean)\b"
"""Opens an afterthought that limits the wish before it."""


class Framing:
    """Corrects what the classifier cannot see in one sentence, and finds the scope that frames set."""

    def __init__(self, classify: Classifier) -> None:
        self._classify = classify

    def read(self, sentences: list[Sentence]) -> list[Sentence]:
        """The sentences, with each frame as `Act.VAGUE` and what it frames as a wish."""
        return self._paired(_with_headings(sentences))

    def scope(self, sentences: list[Sentence], index: int, text: str) -> tuple[str | None, bool]:
        """The scope of a wish whose `text` has no clause for one, and whether it seems to have a scope."""
        wish, others = sentences[index], sentences[:index] + sentences[index + 1 :]
        frames = [each for each in others if _may_frame(each)]
        if any(wording.has(_FOR_ALL, each.text) for each in (wish, *frames)):
            return None, False
        if (when := _scope_around(sentences, index)) and not wording.has(clauses.THOSE, when):
            return when, True
        named = [self._named_in(each.text) for each in frames]
        beside = sentences[max(index - 1, 0) : index + 2]
        if near := [
            n for n, each in zip(named, frames, strict=True) if each in beside and n[0] >= _NAMES_A_SCOPE
        ]:
            named = near  # one further off may only say why it is wanted
        if not (wish.does(Act.MANNER) or wording.has(_TWO_CLAUSES, text)):
            chance, words = self._named_in(text)
            named.append((chance - _DOUBT_IN_A_WISH, words))
        chance, words = max(named, default=(0.0, ""))
        if chance >= _NAMES_A_SCOPE:
            return words, True
        rules = [] if wish.does(Act.RULE) else [each for each in others if each.does(Act.RULE)]
        chances = [chance, *(self._named_in(each.text)[0] for each in rules)]
        return None, max(chances) >= _MAY_NAME_A_SCOPE or _names_requests(sentences, index)

    def _named_in(self, text: str) -> tuple[float, str]:
        words, chance = self._classify.scope(text)
        return (chance, words) if clauses.is_a_condition(words) else (0.0, "")

    def _paired(self, sentences: list[Sentence]) -> list[Sentence]:
        """Settle the sentence that speaks most of later replies: as a frame, or as a rule by itself.

        The classifier often divides its odds between the two, and what stands beside it tells which.
        """
        at = max(range(len(sentences)), key=lambda at: sentences[at].chance(*_LASTING), default=None)
        if at is None or sentences[at].chance(*_LASTING) < 0.5:
            return sentences
        sentence = sentences[at]
        has_scope = self._named_in(sentence.text)[0] >= _NAMES_A_SCOPE
        share = sentence.chance(Act.VAGUE) / sentence.chance(*_LASTING)
        near = [each for each in range(len(sentences)) if 0 < abs(each - at) <= _REACH]
        other = max(near, key=lambda each: _as_instruction(sentences[each]) - abs(each - at) / 5, default=at)
        beside = sentences[other]
        if near and share >= 0.2 and _as_instruction(beside) >= (0.45 if has_scope else 0.7):
            if not (has_scope or beside.chance(*WISHES) >= 0.3):
                return sentences
            wish = beside if beside.chance(*WISHES) > _PLAINLY else beside.as_act(Act.MANNER)
            settled = {
                at: sentence.as_act(Act.VAGUE),
                other: wish if abs(other - at) == 1 else wish.as_act(Act.RULE),
            }
        elif (
            has_scope
            and sentence.chance(*_LASTING) >= 0.65
            and (share <= _PLAINLY or _ends_in_a_rule(sentence))
        ):
            settled = {at: sentence.as_act(Act.RULE)}
        else:
            return sentences
        return [settled.get(place) or _as_aside(each) for place, each in enumerate(sentences)]


def _ends_in_a_rule(sentence: Sentence) -> bool:
    """Whether a frame goes on to its wish: "One request for the future - for chess, use figurines"."""
    _, *rest = re.split(r": | [-–—] ", sentence.text, maxsplit=1)
    return any(clauses.split_condition(each)[0] != each for each in rest)


def _as_aside(sentence: Sentence) -> Sentence:
    """Beside a wish that is settled, a doubtful second one is its reason."""
    return sentence.as_act(Act.REMARK) if 0.4 <= sentence.chance(*WISHES) <= _PLAINLY else sentence


def _may_frame(sentence: Sentence) -> bool:
    narrows = not sentence.does(*WISHES) and wording.has(_NARROWS, sentence.text)
    return narrows or sentence.chance(Act.VAGUE) >= 0.25


def _as_instruction(sentence: Sentence) -> float:
    return sum(share * sentence.chance(act) for act, share in _AS_INSTRUCTION.items())


def _with_headings(sentences: list[Sentence]) -> list[Sentence]:
    """The frames whose wording is plain, and what they announce. An order "for SQL questions" is a rule."""
    read: list[Sentence] = []
    for sentence in sentences:
        if _is_a_heading(sentence):
            sentence = sentence.as_act(Act.VAGUE)
        elif _ends_in_an_announcement(read) and not sentence.does(*WISHES):
            is_wish = sentence.does(*WISHES, Act.EDIT, Act.REMARK)
            sentence = sentence.as_act(Act.MANNER) if is_wish else sentence
        elif not sentence.does(*WISHES) and _is_for_many_requests(sentence, read[-1:]):
            sentence = sentence.as_act(Act.RULE)
        read.append(sentence)
    return read


def _is_a_heading(sentence: Sentence) -> bool:
    """Whether it only says where the wish beside it holds."""
    if wording.has(_THIS_IS_HOW, sentence.text) and sentence.does(Act.RULE, Act.VAGUE):
        return True
    named = clauses.requests_named(sentence.text)
    if clauses.scope_set_by(sentence.text):
        return sentence.does(Act.RULE, Act.HABIT, Act.MEMO, Act.VAGUE) or bool(
            named and not sentence.does(Act.PASSING, Act.QUESTION)
        )
    if sentence.does(*WORK, Act.QUESTION, Act.RETRACTION) or has_its_own_scope(sentence):
        return False
    return bool(named) and clauses.speaks_of_a_rule(sentence.text)


def has_its_own_scope(sentence: Sentence) -> bool:
    return sentence.does(*WISHES) and bool(clauses.split_condition(clauses.trimmed(sentence.text))[1])


def _is_for_many_requests(sentence: Sentence, before: list[Sentence]) -> bool:
    """Whether it gives an order for a kind of request, which it names or refers back to."""
    if sentence.does(Act.EDIT) and wording.has(_FOR_A_KIND, sentence.text):
        return True
    wish, when = clauses.split_condition(clauses.trimmed(sentence.text))
    if when and wording.has(_EACH_TIME_I_ASK, when) and wording.has(_ASKS_FOR, wish):
        return True
    naming = before if wording.has(clauses.THOSE, sentence.text) else [sentence]
    is_order = wording.has(_ALWAYS_AS_ORDER, sentence.text)
    return is_order and any(clauses.requests_named(each.text) for each in naming)


def _ends_in_an_announcement(sentences: list[Sentence]) -> bool:
    """Whether the last is such as "Here is a rule", and is not about a lesson before it."""
    if not sentences or any(each.does(*WISHES, *FACTS) for each in sentences[-2:-1]):
        return False
    return sentences[-1].does(Act.VAGUE) and wording.has(_ANNOUNCES, sentences[-1].text)


def _scope_around(sentences: list[Sentence], index: int) -> str | None:
    """The condition that the heading above a wish sets, or else the last sentence, as in "Only for SQL"."""
    before, after = sentences[:index], sentences[index + 1 :]
    leads_on = len(after) > 1 and after[1].does(*WISHES)
    for each in (*reversed(before), *([] if leads_on else after[:1])):
        if when := _scope_set_by(each):
            return when
    return None


def _scope_set_by(sentence: Sentence) -> str | None:
    if sentence.does(Act.VAGUE):
        return clauses.scope_set_by(sentence.text) or clauses.requests_named(sentence.text)
    narrows = not sentence.does(*WISHES) and wording.has(rf"{_NARROWS}|\bonly\b", sentence.text)
    return clauses.scope_set_by(sentence.text) if narrows else None


def _names_requests(sentences: list[Sentence], index: int) -> bool:
    """Whether words in or beside a wish name some requests. In force, the wish would apply to all."""
    return any(
        clauses.requests_named(each.text)
        for each in sentences[: index + 2]
        if not each.does(*WORK) and (each is sentences[index] or not has_its_own_scope(each))
    )
