"""Read a person's words as lessons, or as none.

A classifier says what each sentence does. Whether a wish is meant to last also depends on what stands around
it: "No lists, please" is a lesson after an answer, an edit after a draft, and part of the task in a request.
"""

import re
from dataclasses import dataclass, replace

from openclaw.errors import UserError
from openclaw.lessons import clauses, wording
from openclaw.lessons.claims import topics
from openclaw.lessons.classifier import FACTS, WISHES, WORK, Act, Classifier, Sentence
from openclaw.lessons.conditions import Condition, read_condition
from openclaw.lessons.framing import Framing, has_its_own_scope
from openclaw.lessons.prose import READ_CHARS, read_prose
from openclaw.lessons.rules import rules_of
from openclaw.model.embedding import Embedder
from openclaw.records import Draft, LessonKind, LessonState
from openclaw.text.secrets import tells_secret

LONGEST_LESSON = 500
"""Characters in a lesson's text, and in its condition."""

_POSSIBLE = 0.3
_LIKELY = 0.4
_SURE = 0.55
_VERY_SURE = 0.8
"""Needed while work is in hand, when most of what a person says is about that work."""
_POINTS_BACK = wording.any_of(
    "them|those|one(?! \\w+(?:ce|ph|ne|rd)\\b)|that|it(?! short| brief| simple| to)"
)
_THOSE_WORDS = re.compile(
    r"\b(?:th(?:at|is|[eo]se)|the(?= same)) (?:(?:exact|very|same) )*(?:words?|phrase|line|greeting|saying)\b"
    r"(?= *[.,;!?]|$| (?:in|at|to|every|each|when|from)\b)",
    re.I,
)
_NAMES_NOTHING = wording.any_of(
    r"^(?:(?:please|just|can|could|would|you|u|do|not|don'?t|never|ever|always|stop|quit|keep|no more) )*"
    r"(?:(?:use|using|add(?:ing)?|includ(?:e|ing)|avoid|skip|drop) (?:them|those|these|it|that|this)"
    r"|(?:do|say|put|putt|giv|give|mention|send|leave|lose)(?:ing)? (?:them|those|these))"
    r"(?=\W*$|,| (?:with|in|to|on|for|at|from|out|again|ever|any ?more|altogether|please)\b)"
)
"""Such as "stop using them": alone in a prompt, it makes a small model answer it, and not the request."""
_LEANS_ON_A_REASON = wording.any_of("accordingly|(?:use|by|in|to) (?:my|our)")
"""A wish such as "use my time zone" says nothing without its reason."""
_WANTS = wording.any_of("want(?! to)|prefer|rather|should|must|mean|only|just")
_NEXT_STEP = wording.any_of("^(?:and )?then|^after that|^otherwise")
_SPELLS_OUT = wording.any_of(r"^for (?:example|instance)|^e\.g|^i\.e|such as|no other|nothing else")
_INSTEAD = wording.any_of("^just|^simply|instead")
_COMPLAINT = wording.any_of(
    r"^(?!.*\b(?:should|must|to|can|please)\b)(?:(?:way |far |much )?too|that(?:'s| is| was)"
    r"|(?:your|these|those) .*(?:are|is)|you(?:'re| are| always| never| keep| constantly))"
)
_READS_AS_ORDER = wording.any_of(
    r"^(?!.*(?:,|\b(?:too|and|stop|hate|don'?t)\b|[.!] ))you (?:always|never|keep)"
)
_OWN_HABIT = (
    r"^i (?:always|never|rarely|seldom|hardly ever) (?!want|need|prefer|like|expect|wish|use)[^,;.!]*\W*$"
)
"""Such as "I never get to the end of your replies", which asks for nothing."""
_PRESENTS = wording.any_of(r"^here(?:'s| is| are| comes) (?:the|my|our|his|her|another|what)")
_ABOUT_THE_WORK = wording.any_of(
    r"^(?:it|they) (?:should|must|needs?|has to)"
    r"|^(?:when(?:ever)?|if|\w+ ?time) (?!.*\b(?:question|topic|subject|request|about)\b)"
    r"(?:some(?:one|body)|an?|the|they|he|she|users?|people)"
)
"""What a program or a text must do, or an event that it meets."""
_ONLY_ASKS_FOR_A_REPLY = (
    r"^(?:please )?(?:answer|reply|respond|say|speak|talk|tell|call|antworte|sprich|réponds|répondez|parle"
    r"|responde|responda|contesta|rispondi|antwoord|ответь|отвечай)(?:[ ,-]+(?:\d+|[a-z]|me|us|him|her|them"
    r"|it|this|that|both|to|with|the|my|first|second|third|last|other|next|one|question|number|option|now"
    r"|again|already|please|yes|or|no|ok|hi|hello|something|mir|bitte|moi))*\W*$"
)
"""Such as "Answer me" or "Answer 2": worded like a wish, but with no manner to keep."""
_LASTS = f"{wording.FROM_NOW_ON}|{wording.ALWAYS}"
_ONCE = wording.any_of("^(?:but )?(?:just|only) (?:for )?this (?:one|once|time)")
_OBJECTS = wording.any_of("no|not|don'?t|too|less|fewer|without")
_STAGE_DIRECTION = re.compile(r"(?m)^\*[a-z]+s [^*\n]{2,80}\*")


@dataclass(frozen=True, slots=True)
class _Message:
    """A message's own sentences, and what it follows."""

    sentences: list[Sentence]
    has_material: bool
    """Code or text is pasted into it, or it is very long."""
    is_first: bool
    follows_work: bool
    """The reply was a draft or code, so a wish about its manner may be an edit."""


class Drawer:
    """Draws lessons from messages. It keeps nothing between calls, so threads may share one."""

    def __init__(self, embedder: Embedder) -> None:
        self._classify = Classifier(embedder)
        self._framing = Framing(self._classify)

    def draw(self, words: str, *, request: str = "", reply: str = "", explicit: bool = False) -> list[Draft]:
        """The lessons in `words`, which follow `request` and its `reply` unless they open a chat.

        `explicit` words were sent as feedback, so they are at least suggested unless they are praise.
        """
        prose = read_prose(words)
        sentences = self._framing.read(self._classify.own_sentences(prose))
        drafts = []
        may_teach = any(each.chance(*WISHES, *FACTS, Act.VAGUE) >= _LIKELY for each in sentences)
        if may_teach and not _STAGE_DIRECTION.search(words[:2000]):
            earlier = read_prose(request)
            asked = self._classify.own_sentences(earlier)
            is_work = earlier.has_material or "```" in reply or any(each.does(*WORK) for each in asked)
            is_first = not (request or reply or explicit)
            has_material = prose.has_material or any(map(_presents_a_text, sentences))
            drafts = self._drafts(_Message(sentences, has_material, is_first, is_work and not explicit))
            if not explicit and any(each.does(Act.SCENE) for each in asked):
                drafts = [replace(draft, state=LessonState.SUGGESTED) for draft in drafts]
        if explicit and not drafts:
            drafts = _as_suggestion(sentences, words)
        if drafts and tells_secret(words[:READ_CHARS]):
            return []
        return [draft for draft in drafts if explicit or not _repeats(draft, reply)]

    def taught(self, text: str, when: str | None = None) -> Draft:
        """A lesson that a person gave directly. Raises `UserError` if it cannot be one."""
        text, when = text.strip(), (when or "").strip() or None
        _check(text, when or "")
        [sentence] = self._classify([clauses.trimmed(text)])
        if sentence.chance(*FACTS, Act.REMARK) > sentence.chance(
            *WISHES, *WORK, Act.QUESTION, Act.RETRACTION
        ):
            return Draft(text, when, LessonKind.FACT)
        if when is None and len(read_prose(text).sentences) == 1:
            wish, when = clauses.split_condition(sentence.text)
            text = wish if when else text
        return Draft(text, when, lasting=not _names_an_end(text, when))

    def is_vague(self, draft: Draft) -> bool:
        """Whether it only points at something else, as "Stop it" does, and so says nothing as a note."""
        return draft.state is LessonState.SUGGESTED and self._classify([draft.text])[0].does(Act.VAGUE)

    def _drafts(self, message: _Message) -> list[Draft]:
        """The lessons of a message, those in force first. Sentences that need each other make one lesson."""
        drafts: list[Draft] = []
        previous: Draft | None = None
        for index, sentence in enumerate(message.sentences):
            if previous and _goes_on(previous, sentence):
                draft: Draft | None = replace(previous, text=sentence.text, when=None)
                is_rest = True
            else:
                draft, is_rest = self._draft(message, index), False
            if draft and _has_an_end(draft, message, sentence):
                draft = replace(draft, state=LessonState.SUGGESTED, lasting=False)
            if draft and previous and (is_rest or _continues(previous, draft, sentence)):
                draft = _joined(drafts.pop(), draft)
            elif draft and wording.has(_NAMES_NOTHING, draft.text):
                draft = _with_what_it_points_to(draft, message.sentences[:index])
            if draft:
                drafts.append(draft)
            previous = draft
        drafts = _without_complaints(drafts)
        drafts.sort(key=lambda draft: draft.state is not LessonState.NOTED)
        return [draft for draft in drafts if len(draft.text) <= LONGEST_LESSON]

    def _draft(self, message: _Message, index: int) -> Draft | None:
        sentence = message.sentences[index]
        if sentence.does(Act.VAGUE):
            return _vague(message, index)
        state = (_state_of_fact if _is_fact(sentence) else _state_of_wish)(message, index)
        if state is None:
            return None
        [core] = self._classify([self._core(sentence.text)])
        if _is_fact(core if core.does(*WISHES, *FACTS) else sentence):
            return Draft(core.text, None, LessonKind.FACT, state)
        if wording.has(_ONLY_ASKS_FOR_A_REPLY, core.text) and not _is_said_to_last(message, index):
            return None
        text, when = clauses.split_condition(self._without_reason(core.text))
        if message.follows_work and wording.has(_ABOUT_THE_WORK, core.text):
            return None
        if when and self._classify([text])[0].chance(Act.REMARK) > _VERY_SURE:
            return None  # a report: "When I ask for ten, I only get nine"
        if refers := wording.has(clauses.THOSE, core.text):
            when = clauses.requests_named(message.sentences[index - 1].text) if index else None
        seems_scoped = bool(when)
        if not when:
            when, seems_scoped = self._framing.scope(message.sentences, index, text)
        if _fits_anything(when) if when else refers or seems_scoped:
            state = LessonState.SUGGESTED
        if (whole := _with_its_quotation(text, message.sentences[: index + 1])) is None:
            state = LessonState.SUGGESTED
        return Draft(whole or text, when, LessonKind.WISH, state)

    def _without_reason(self, text: str) -> str:
        """A small model that is told why a wish is wanted tends to talk about that."""
        if not (parts := clauses.split_reason(text)):
            return text
        wish, reason = self._classify(parts)
        is_needed = text.startswith(reason.text) and wording.has(_POINTS_BACK, wish.text)
        if is_needed or wording.has(_LEANS_ON_A_REASON, wish.text) or wording.has(_WANTS, reason.text):
            return text
        if wording.has(_COMPLAINT, wish.text) or _names_an_end(reason.text, None):
            return text
        return self._without_reason(wish.text) if wish.chance(*WISHES) > reason.chance(*WISHES) else text

    def _core(self, sentence: str) -> str:
        """The sentence without a complaint or thanks before the lesson, or a new request on either side."""
        text = clauses.trimmed(sentence)
        wish, when = clauses.split_condition(text)
        protected = text.index(wish) if when and text.find(when) < text.find(wish) else 0
        for start, end in [gap for gap in wording.clause_breaks(text) if gap[0] >= protected][:3]:
            head, tail = self._classify([text[:start], text[end:]])
            is_aside = not protected and head.chance(Act.REMARK, Act.PRAISE, Act.QUESTION, *WORK) > 0.7
            needs_head = wording.has(f"{_POINTS_BACK}|{_NEXT_STEP}", tail.text)
            needs_head |= bool(rules_of(head.text)) and not wording.has(_LASTS, tail.text)
            if is_aside and tail.chance(*WISHES, *FACTS) > 0.7 and not needs_head:
                return self._core(tail.text)
            if not when and not head.does(*WISHES, *FACTS) and has_its_own_scope(tail):
                return self._core(tail.text)
            asks = tail.does(Act.QUESTION, Act.CODING) and tail.text.endswith(("?", "？"))
            asks &= not (when and wish == text and head.text.endswith(when))  # the wish goes on after it
            asks |= not when and tail.chance(Act.TASK) > _VERY_SURE
            if (asks and head.does(*WISHES, *FACTS)) or (
                head.does(*FACTS) and tail.does(Act.QUESTION, *WORK)
            ):
                return clauses.trimmed(head.text)
        return text


def _check(text: str, when: str) -> None:
    if not any(map(str.isalnum, text)):
        raise UserError("A lesson needs a text, such as 'Answer in French.'")
    for name, part in (("text", text), ("condition", when)):
        if len(part) > LONGEST_LESSON:
            raise UserError(
                f"A lesson's {name} may have {LONGEST_LESSON} characters, and this one has {len(part)}. "
                "Shorten it, or teach it as several lessons."
            )
    if tells_secret(f"{when} {text}"):
        raise UserError(
            "This seems to hold a secret, such as a password or a key, so it was not kept: a lesson is "
            "stored as plain text and put in prompts."
        )


def _presents_a_text(sentence: Sentence) -> bool:
    return wording.has(_PRESENTS, clauses.trimmed(sentence.text)) and not sentence.does(Act.VAGUE, *WISHES)


def _with_its_quotation(wish: str, said: list[Sentence]) -> str | None:
    """The wish, with the quotation that "those words" stands for. None if that is not one of those `said`."""
    if wording.QUOTED.search(wish) or not (pointer := _THOSE_WORDS.search(wish)):
        return wish
    quotations = {quotation for each in said for quotation in wording.QUOTED.findall(each.text)}
    return wish.replace(pointer[0], quotations.pop(), 1) if len(quotations) == 1 else None


def _with_what_it_points_to(draft: Draft, before: list[Sentence]) -> Draft:
    """The sentence before it says what "them" are. Without one that could, it is only suggested."""
    if before and before[-1].text and not before[-1].does(*WORK, Act.QUESTION, Act.PRAISE, Act.VAGUE):
        return replace(draft, text=f"{clauses.trimmed(before[-1].text)} {draft.text}")
    return replace(draft, state=LessonState.SUGGESTED)


def _fits_anything(when: str) -> bool:
    """Whether a condition, such as "when it comes up", gives nothing to tell requests apart by."""
    return read_condition(when) == Condition((), ())


def _state_of_wish(message: _Message, index: int) -> LessonState | None:
    """The more a wish could be part of a request or an edit, the plainer its sign of lasting must be."""
    sentence = message.sentences[index]
    before, after = message.sentences[:index], message.sentences[index + 1 :]
    rule, marked, any_wish = (sentence.chance(*WISHES[:count]) for count in (1, 2, len(WISHES)))
    passing = sentence.chance(Act.PASSING)
    objects = bool(before) or wording.has(_OBJECTS, sentence.text)
    if sentence.text.endswith(":"):
        return None
    if _is_vouched_for(message, index):
        return _state(any_wish >= _SURE, any_wish >= _LIKELY)
    if marked < _SURE and after and after[0].does(Act.RULE) and clauses.split_condition(after[0].text)[1]:
        return _state(False, any_wish >= _VERY_SURE)  # it may be meant only under the next one's condition
    if message.has_material or any(each.does(*WORK) for each in before):
        return _state(rule >= _VERY_SURE, (rule if message.is_first else marked) >= _SURE)
    if message.is_first or any(each.does(Act.QUESTION) for each in before):
        return _state(marked >= _SURE, marked + passing >= _SURE)
    if message.follows_work or any(each.does(*WORK, Act.SCENE) for each in after):
        return _state(
            marked >= _SURE and any_wish >= _VERY_SURE, marked + passing >= _LIKELY or any_wish > 0.9
        )
    if not objects and any(each.does(Act.QUESTION) for each in after):
        return _state(marked >= _SURE, any_wish >= _SURE)
    return _state(any_wish >= _SURE, any_wish >= _LIKELY)


def _state_of_fact(message: _Message, index: int) -> LessonState | None:
    """A fact that comes with a request is taken to be for that request, unless it is offered to be kept."""
    sentence = message.sentences[index]
    chance = sentence.chance(*FACTS)
    others = [each for each in message.sentences if each is not sentence]
    if any(each.does(Act.VAGUE) for each in message.sentences[index + 1 : index + 2]):  # "Remember that."
        return _state(chance >= _POSSIBLE, False)
    if sentence.chance(Act.MEMO) < _SURE and not _is_vouched_for(message, index):
        if message.has_material or (message.is_first and any(e.does(*WORK, Act.QUESTION) for e in others)):
            return None
        if any(each.does(*WORK) for each in others):
            return _state(False, chance >= _VERY_SURE)
    if message.follows_work:
        return _state(chance >= _VERY_SURE, chance >= _SURE)
    return _state(chance >= _SURE, chance >= _LIKELY)


def _state(is_sure: bool, is_likely: bool) -> LessonState | None:
    return LessonState.NOTED if is_sure else LessonState.SUGGESTED if is_likely else None


def _is_vouched_for(message: _Message, index: int) -> bool:
    """Whether it goes on from a rule, stands beside "Remember that", or is under "From now on:"."""
    before, after = message.sentences[:index], message.sentences[index + 1 :]
    headings = [each for each in before if each.text.endswith(":")]
    goes_on = not any(each.does(*WORK, Act.QUESTION) for each in before)
    return any(each.does(Act.VAGUE) for each in (*headings, *before[-1:], *after[:1])) or (
        goes_on and any(each.chance(Act.RULE) >= _VERY_SURE for each in (*headings, *before[-1:]))
    )


def _is_said_to_last(message: _Message, index: int) -> bool:
    return wording.has(_LASTS, message.sentences[index].text) or _is_vouched_for(message, index)


def _vague(message: _Message, index: int) -> Draft | None:
    """Words such as "always do that" make the lesson beside them last. Alone, they are only suggested."""
    start, near = max(index - 1, 0), message.sentences[max(index - 2, 0) : index + 3]
    if message.is_first or any(each.does(*WISHES, *FACTS) for each in near):
        return None
    if message.sentences[start].chance(*FACTS) >= _POSSIBLE:
        return None
    text = " ".join(each.text for each in message.sentences[start : index + 1])
    return Draft(text, state=LessonState.SUGGESTED)


def _is_fact(sentence: Sentence) -> bool:
    return sentence.chance(*FACTS) > sentence.chance(*WISHES)


def _has_an_end(draft: Draft, message: _Message, sentence: Sentence) -> bool:
    """Whether it names its end, or is a wish beside one that does and is not plainly a rule."""
    may_end = draft.kind is LessonKind.WISH and not sentence.does(Act.RULE)
    is_passing = may_end and any(
        each.does(Act.PASSING) or wording.has(_ONCE, each.text) for each in message.sentences
    )
    return is_passing or _names_an_end(draft.text, draft.when)


def _names_an_end(text: str, when: str | None) -> bool:
    return any(wording.has(wording.AN_END, part) for part in (text, when or ""))


def _goes_on(previous: Draft, sentence: Sentence) -> bool:
    """Whether a sentence, though it may be no wish alone, spells out or completes the wish before it."""
    if previous.kind is LessonKind.FACT or sentence.text.endswith(("?", "？", ":")):
        return False
    if wording.has(_COMPLAINT, previous.text):
        forbids_it = wording.has(r"\b(?:never|stop|hate|don'?t)\b.*\b(?:it|that|them)\b", sentence.text)
        return (forbids_it or sentence.does(Act.VAGUE)) and not clauses.scope_set_by(sentence.text)
    if sentence.does(Act.TASK, Act.QUESTION, Act.CODING, Act.VAGUE, Act.PRAISE, Act.RETRACTION):
        return False
    if sentence.does(Act.RULE) and has_its_own_scope(sentence):
        return False
    if wording.has(f"{_NEXT_STEP}|{_SPELLS_OUT}", sentence.text):
        return True
    if previous.state is not LessonState.NOTED or (previous.when and wording.has(_LASTS, sentence.text)):
        return False
    says_what_instead = wording.has(_OBJECTS, previous.text) and wording.has(_INSTEAD, sentence.text)
    return sentence.does(*WISHES) and bool(says_what_instead or topics(previous.text) & topics(sentence.text))


def _continues(previous: Draft, draft: Draft, sentence: Sentence) -> bool:
    """Whether a wish needs the one before it: it points back to it, or shares its condition or its end."""
    if draft.when not in (None, previous.when) or LessonKind.FACT in (previous.kind, draft.kind):
        return False
    shares = not (previous.lasting or draft.lasting) or bool(previous.when and not sentence.does(Act.RULE))
    return shares or wording.has(f"{_POINTS_BACK}|{_NEXT_STEP}", draft.text)


def _joined(first: Draft, second: Draft) -> Draft:
    lasting = first.lasting and second.lasting
    noted = lasting and LessonState.NOTED in (first.state, second.state)
    state = LessonState.NOTED if noted else LessonState.SUGGESTED
    gap = "; " if first.text[-1].isalnum() else " "
    return Draft(first.text + gap + second.text, first.when, first.kind, state, lasting)


def _without_complaints(drafts: list[Draft]) -> list[Draft]:
    """A complaint is a poor note. "You always add a summary" would even ask for what it complains of."""
    wishes = [draft for draft in drafts if draft.kind is LessonKind.WISH]
    complaints = [draft for draft in wishes if wording.has(f"{_COMPLAINT}|{_OWN_HABIT}", draft.text)]
    if any(draft.state is LessonState.NOTED and draft not in complaints for draft in wishes):
        return [draft for draft in drafts if draft not in complaints]
    misleading = [draft for draft in wishes if wording.has(f"{_READS_AS_ORDER}|{_OWN_HABIT}", draft.text)]
    return [replace(draft, state=LessonState.SUGGESTED) if draft in misleading else draft for draft in drafts]


def _as_suggestion(sentences: list[Sentence], words: str) -> list[Draft]:
    """Feedback in which no lesson was found, less its praise and what it takes back."""
    kept = [each.text for each in sentences if not each.does(Act.PRAISE) and not each.does(Act.RETRACTION)]
    text = (" ".join(kept) if sentences else words.strip())[:LONGEST_LESSON]
    if not any(map(str.isalpha, text)):
        return []
    return [Draft(text, state=LessonState.SUGGESTED, lasting=not wording.has(wording.AN_END, text))]


def _repeats(draft: Draft, reply: str) -> bool:
    """Whether the text is a sentence of the model's own, pasted back."""
    text = re.escape(draft.text.rstrip(".!"))
    said = re.search(rf"(?im)(?:^\W*|[.!?:] ){text}\W*(?:[.!]|$)", reply[:READ_CHARS])
    return len(draft.text.split()) > 3 and said is not None
