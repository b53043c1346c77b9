"""Keep each wish, fact and retraction in a person's own words. No message is read twice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from openclaw.history.conversations import Conversation, Message, Skip, Skipped
from openclaw.history.screen import may_teach
from openclaw.lessons.classifier import Act, Classifier
from openclaw.lessons.drawing import Drawer
from openclaw.lessons.prose import READ_CHARS, every_sentence, read_prose
from openclaw.model.embedding import Embedder, Vectors
from openclaw.records import Draft
from openclaw.store import Store, serial
from openclaw.store.imports import Mention, Place, session_id_of
from openclaw.text.client_rules import ClientRules, attributed, matches, split_summary
from openclaw.text.secrets import redact, tells_secret

_MESSAGES_AT_ONCE = 200
"""They are embedded together and stored together, so an interrupt loses at most their work."""
_LONGEST_QUOTE = 400
_LONGEST_TITLE = 100
_VECTORS_KEPT = 20_000


class RememberingEmbedder(Embedder):
    """Embeds a text once. Drawing and comparing ask for the same few words again and again."""

    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder.folder)
        self._embedder = embedder  # so that the process holds one copy of the weights
        self._known: dict[str, Vectors] = {}

    def __call__(self, texts: Sequence[str]) -> Vectors:
        if len(self._known) > _VECTORS_KEPT:
            self._known.clear()
        if new := list(dict.fromkeys(text for text in texts if text not in self._known)):
            self._known |= zip(new, self._embedder(new), strict=True)
        return np.stack([self._known[text] for text in texts]) if texts else self._embedder([])


@dataclass(frozen=True, slots=True)
class _Said:
    """A person's own words, and the exchange that they follow."""

    words: str
    place: Place
    request: str
    reply: str


class MentionFinder:
    """Stores the mentions of each conversation that it reads. Call `finish` after the last."""

    def __init__(self, store: Store, embedder: Embedder, rules: ClientRules, skipped: Skipped) -> None:
        self._imports, self._rules, self._skipped = store.imports, rules, skipped
        self._drawer, self._classify = Drawer(embedder), Classifier(embedder)
        self._waiting: dict[bytes, _Said] = {}
        self._instructions: dict[tuple[str, ...], Place] = {}
        self.messages = 0
        """The person's own."""
        self.new_messages = 0

    def read(self, source: str, conversation: Conversation) -> None:
        """A message without an identity is known by the person's messages before it."""
        opening = [[each.text, each.at] for each in conversation.messages[:2]]
        name = before = conversation.id or serial.digest(opening).hex()
        title = redact(conversation.title, _LONGEST_TITLE) or None
        place = Place(source, session_id_of(source, name), title, conversation.at)
        request = reply = ""
        for message in self._own(conversation):
            if message.role == "assistant":
                reply = message.text[:READ_CHARS] or reply
                continue
            key = serial.digest([source, message.identity or [before, message.at], message.text])
            place = replace(place, at=message.at or place.at)
            self._take(key, _Said(message.text[: READ_CHARS + 1], place, request, reply))
            before, request, reply = key.hex(), message.text[: READ_CHARS + 1], ""
        if texts := tuple(conversation.instructions):
            here = Place(source, session_id_of(source, "instructions"), "Custom instructions", place.at)
            self._instructions[texts] = max(here, self._instructions.get(texts, here), key=Place.order)

    def finish(self) -> None:
        self._flush()
        by_age = sorted(self._instructions.items(), key=lambda item: item[1].order())
        for _ in by_age[:-1]:
            self._skipped.add(Skip.OLD_INSTRUCTIONS)
        for texts, place in by_age[-1:]:
            self._store_instructions("\n".join(texts), place)

    def _own(self, conversation: Conversation) -> Iterator[Message]:
        """The replies, and the person's messages without the client's text."""
        for message in conversation.messages:
            if message.role == "assistant":
                yield message
            elif isinstance(words := message.skip or conversation.skip or self._words(message.text), Skip):
                self._skipped.add(words)
            else:
                yield replace(message, text=words)

    def _words(self, text: str) -> str | Skip:
        summary, rest = split_summary(text, self._rules)
        own = attributed(rest, self._rules)
        if not own["content"]:
            return Skip.SUMMARY if summary else Skip.CLIENT if text.strip() else Skip.NO_TEXT
        if own["role"] == "tool":
            return Skip.TOOL
        return Skip.BACKGROUND if matches(self._rules.side_user, own["content"]) else own["content"]

    def _take(self, key: bytes, said: _Said) -> None:
        self.messages += 1
        if key not in self._waiting and not self._imports.has_read(key):
            self.new_messages += 1
            self._waiting[key] = said
        if len(self._waiting) >= _MESSAGES_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, {}
        likely = {key: said for key, said in waiting.items() if self._is_worth_drawing(said)}
        prose = (read_prose(said.words) for said in likely.values())
        self._classify([text for each in prose for text in each.sentences if text])  # in one batch, for speed
        self._imports.add(
            {key: list(self._mentions(likely[key])) if key in likely else [] for key in waiting}
        )

    def _is_worth_drawing(self, said: _Said) -> bool:
        if tells_secret(said.words):
            self._skipped.add(Skip.SECRET, said.place.session_id)
            return False
        return may_teach(said.words)

    def _mentions(self, said: _Said) -> Iterator[Mention]:
        for sentence in self._classify.own_sentences(read_prose(said.words)):
            if sentence.does(Act.RETRACTION):
                yield Mention(sentence.text, said.place, None)
        for draft in self._drawer.draw(said.words, request=said.request, reply=said.reply):
            if not draft.lasting:
                self._skipped.add(Skip.PASSING)
            elif not self._drawer.is_vague(draft):
                yield Mention(_quote(said.words, draft), said.place, draft)

    def _store_instructions(self, text: str, place: Place) -> None:
        """Each sentence was written to last. It counts once, however many conversations it stood in."""
        for sentence in every_sentence(text):
            if tells_secret(sentence):
                self._skipped.add(Skip.SECRET, place.session_id)
            elif not (draft := self._drawer.taught(sentence)).lasting:
                self._skipped.add(Skip.PASSING)
            else:
                key = serial.digest([place.session_id, sentence])
                self._imports.add({key: [Mention(sentence, place, draft)]})
                self._imports.still_held(key, place.at)


def _quote(words: str, draft: Draft) -> str:
    """The message, or of a long one the part around the lesson."""
    if len(words) <= _LONGEST_QUOTE:
        return words
    start = max(0, words.find(draft.text[:30]) - _LONGEST_QUOTE // 4)
    end = start + _LONGEST_QUOTE
    return "…" * (start > 0) + words[start:end].strip() + "…" * (end < len(words))
