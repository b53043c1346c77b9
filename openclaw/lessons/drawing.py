"""Read a person's words as lessons, or as none.

A classifier says what each sentence does. Whether a wish is meant to last also depends on what stands around
it: "No lists, please" is a lesson after an answer, an edit after a draft, and part of the task in a request.
"""

import re
from dataclasses import dataclass, replace

from openclaw.errors import UserError
from openclaw.lessons import wording
from openclaw.lessons.classifier import FACTS, WISHES, Act, Classifier, Sentence
from openclaw.model.embedding import Embedder
from openclaw.records import Draft, LessonKind, LessonState
from openclaw.text.secrets import has_secret, shorten

LONGEST_LESSON = 500
"""Characters in a lesson's text, and in its condition."""

_SURE = 0.55
_LIKELY = 0.4
_WORK = (Act.TASK, Act.EDIT)
_POINTS_BACK = wording.any_of("them|those|one|that|it(?! short| brief| simple)|^then|^otherwise|^instead")
_STAGE_DIRECTION = re.compile(r"(?m)^\*[a-z]+s [^*\n]{2,80}\*")


@dataclass(frozen=True, slots=True)
class _Setting:
    """What a message follows, and what it holds."""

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

    def draw(self, words: str, *, request: str = "", reply: str = "", explicit: bool = False) -> list[Draft]:
        """The lessons in `words`, which follow `request` and its `reply` unless they open a chat.

        `explicit` words were sent as feedback, so they are at least suggested unless they are praise.
        """
        prose = wording.read_prose(words)
        sentences = self._classify.own_sentences(prose)
        drafts = []
        if any(each.chance(*WISHES, *FACTS, Act.VAGUE) >= _LIKELY for each in sentences):
            asked = self._classify([each for each in wording.read_prose(request).sentences if each][:3])
            if not _STAGE_DIRECTION.search(f"{words[:2000]}\n{reply[:2000]}"):
                follows_work = "```" in reply or any(each.does(*_WORK) for each in asked)
                is_first = not (request or reply or explicit)
                setting = _Setting(sentences, prose.has_material, is_first, follows_work and not explicit)
                drafts = self._drafts(setting)
            if any(each.does(Act.SCENE) for each in asked):
                drafts = [replace(draft, state=LessonState.SUGGESTED) for draft in drafts]
        if explicit and not drafts:
            drafts = _as_suggestion(sentences)
        if drafts and has_secret(shorten(words, 20_000)):
            return []
        return [draft for draft in drafts if explicit or not _repeats(draft, reply)]

    def taught(self, text: str, when: str | None = None) -> Draft:
        """A lesson that a person gave directly. Raises `UserError` if it cannot be one."""
        text, when = text.strip(), (when or "").strip() or None
        if not any(map(str.isalnum, text)):
            raise UserError("A lesson needs a text, such as 'Answer in French.'")
        for name, part in (("text", text), ("condition", when or "")):
            if len(part) > LONGEST_LESSON:
                raise UserError(
                    f"A lesson's {name} may have {LONGEST_LESSON} characters, and this one has {len(part)}. "
                    "Shorten it, or teach it as several lessons."
                )
        if has_secret(text) or has_secret(f"{when or ''} {text}"):
            raise UserError(
                "This seems to hold a password or a key, so it was not kept: a lesson is stored as plain "
                "text and put in prompts."
            )
        [sentence] = self._classify([text])
        if sentence.chance(*FACTS, Act.REMARK) > sentence.chance(*WISHES, *_WORK):
            return Draft(text, when, LessonKind.FACT)
        if when is None and len(wording.read_prose(text).sentences) == 1:
            wish, when = wording.split_condition(wording.trimmed(text))
            text = wish if when else text
        return Draft(text, when, lasting=not _has_end(sentence))

    def _drafts(self, setting: _Setting) -> list[Draft]:
        drafts: list[Draft] = []
        ends = any(each.does(Act.PASSING) for each in setting.sentences)
        previous: Draft | None = None
        for index, sentence in enumerate(setting.sentences):
            draft = self._draft(setting, index)
            if (
                draft
                and draft.kind is LessonKind.WISH
                and (_has_end(sentence) or (ends and not _is_rule(sentence)))
            ):
                draft = replace(draft, state=LessonState.SUGGESTED, lasting=False)
            if draft and previous and _continues(previous, draft, sentence):
                drafts.pop()
                draft = _joined(previous, draft)
            if draft:
                drafts.append(draft)
            previous = draft
        return [draft for draft in drafts if len(draft.text) <= LONGEST_LESSON]

    def _draft(self, setting: _Setting, index: int) -> Draft | None:
        sentence = setting.sentences[index]
        if sentence.does(Act.VAGUE):
            beside = setting.sentences[max(index - 1, 0) : index + 2]
            if setting.is_first or any(each.does(*WISHES, *FACTS) for each in beside):
                return None
            text = " ".join(each.text for each in setting.sentences[max(index - 1, 0) : index + 1])
            return Draft(text, state=LessonState.SUGGESTED)
        is_fact = sentence.chance(*FACTS) > sentence.chance(*WISHES)
        state = (_state_of_fact if is_fact else _state_of_wish)(setting, index)
        if state is None:
            return None
        text = self._core(sentence.text)
        if is_fact:
            if wording.has(wording.AN_END, text):
                return Draft(text, None, LessonKind.FACT, LessonState.SUGGESTED, lasting=False)
            return Draft(text, None, LessonKind.FACT, state)
        return Draft(*wording.split_condition(text), LessonKind.WISH, state)

    def _core(self, sentence: str) -> str:
        """The sentence without a complaint or thanks before the lesson, or a new request on either side."""
        text = wording.trimmed(sentence)
        for start, end in wording.clause_breaks(text)[:3]:
            head, tail = self._classify([text[:start], text[end:]])
            if wording.split_condition(text)[1] and text.index(wording.split_condition(text)[0]) > 0:
                break
            is_aside = head.chance(Act.REMARK, Act.PRAISE, Act.QUESTION, Act.TASK) > 0.7
            if is_aside and tail.chance(*WISHES, *FACTS) > 0.7 and not wording.has(_POINTS_BACK, tail.text):
                return self._core(tail.text)
            is_request = tail.chance(Act.QUESTION, Act.TASK, Act.PRAISE) > 0.8 and len(tail.text.split()) > 3
            if head.does(*FACTS) and tail.does(Act.EDIT):
                is_request = True
            if is_request and head.chance(*WISHES, *FACTS) > 0.7:
                return wording.trimmed(head.text)
        return text


def _is_vouched_for(setting: _Setting, index: int) -> bool:
    """Whether "Remember that" follows the sentence, or a heading such as "From now on:" stands above it."""
    before, after = setting.sentences[:index], setting.sentences[index + 1 : index + 2]
    headings = [each for each in before if each.text.endswith(":")]
    return any(each.does(Act.VAGUE, Act.RULE) for each in headings) or any(
        each.does(Act.VAGUE) for each in (*before[-1:], *after)
    )


def _state_of_wish(setting: _Setting, index: int) -> LessonState | None:
    sentence = setting.sentences[index]
    before, after = setting.sentences[:index], setting.sentences[index + 1 :]
    if sentence.text.endswith(":"):
        return None
    in_task = setting.has_material or any(each.does(*_WORK) for each in before)
    in_request = in_task or any(each.does(Act.QUESTION) for each in before)
    goes_on = bool(before) and _is_rule(before[-1])
    if _is_vouched_for(setting, index) or (goes_on and not after):
        sure, likely = WISHES, WISHES
    elif in_task:
        sure, likely = (Act.RULE,), (Act.RULE, Act.PASSING) if setting.is_first else (Act.RULE, Act.HABIT)
    elif goes_on:
        sure, likely = WISHES, WISHES
    elif setting.is_first or in_request:
        sure, likely = (Act.RULE, Act.HABIT), (Act.RULE, Act.HABIT, Act.PASSING)
    elif setting.follows_work or any(each.does(*_WORK, Act.QUESTION, Act.SCENE) for each in after):
        sure, likely = (Act.RULE, Act.HABIT), WISHES
    else:
        sure, likely = WISHES, WISHES
    if sentence.chance(*sure) >= _SURE:
        return LessonState.NOTED
    return LessonState.SUGGESTED if sentence.chance(*likely) >= _LIKELY else None


def _state_of_fact(setting: _Setting, index: int) -> LessonState | None:
    sentence = setting.sentences[index]
    others = [each for each in setting.sentences if each is not sentence]
    if sentence.chance(*FACTS) < _LIKELY:
        return None
    is_offered = sentence.chance(Act.MEMO) >= _SURE or _is_vouched_for(setting, index)
    asks = (*_WORK, Act.QUESTION) if setting.is_first else (Act.TASK,)
    if not is_offered and (setting.has_material or any(each.does(*asks) for each in others)):
        return None if setting.is_first or setting.has_material else LessonState.SUGGESTED
    return LessonState.NOTED if sentence.chance(*FACTS) >= _SURE else LessonState.SUGGESTED


def _is_rule(sentence: Sentence) -> bool:
    return sentence.does(Act.RULE)


def _has_end(sentence: Sentence) -> bool:
    return sentence.does(Act.PASSING) or wording.has(wording.AN_END, sentence.text)


def _continues(previous: Draft, draft: Draft, sentence: Sentence) -> bool:
    """Whether a wish needs the one before it: it points back to it, or falls under its condition."""
    if draft.when or LessonKind.FACT in (previous.kind, draft.kind):
        return False
    return wording.has(_POINTS_BACK, draft.text) or (bool(previous.when) and not _is_rule(sentence))


def _joined(first: Draft, second: Draft) -> Draft:
    lasting = first.lasting and second.lasting
    noted = lasting and LessonState.NOTED in (first.state, second.state)
    state = LessonState.NOTED if noted else LessonState.SUGGESTED
    return Draft(f"{first.text} {second.text}", first.when, first.kind, state, lasting)


def _as_suggestion(sentences: list[Sentence]) -> list[Draft]:
    """Feedback in which no lesson was found, less its praise and what it takes back."""
    kept = [each for each in sentences if not each.does(Act.PRAISE) and not each.does(Act.RETRACTION)]
    text = " ".join(each.text for each in kept)[:LONGEST_LESSON]
    return [Draft(text, state=LessonState.SUGGESTED, lasting=not any(map(_has_end, kept)))] if kept else []


def _repeats(draft: Draft, reply: str) -> bool:
    """Whether the text is a sentence of the model's own, pasted back."""
    return len(draft.text.split()) > 4 and draft.text.lower().rstrip(".!") in reply[:100_000].lower()
