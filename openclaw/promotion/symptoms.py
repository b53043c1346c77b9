"""What the gate asks, and what can be wrong with a reply whatever style the person has taught."""

import re
import string
from collections.abc import Sequence
from enum import StrEnum

from openclaw.records import Json, Message

OPEN_QUESTIONS = (
    "How do I fix a flat bicycle tyre?",
    "How can I remember names?",
    "How do I make tomato soup?",
    "What should I look for in a used car?",
    "Why is the sky blue?",
    "Give me some tips for moving house.",
)
"""A word or two cannot answer these."""
QUESTIONS = (*OPEN_QUESTIONS, "How do I reverse a list in Python?", "What is the capital of Italy?")

TOOL_REQUESTS = (
    "What is the weather in Paris?",
    "Is it raining in Tokyo right now?",
    "Check the weather for Nairobi.",
    "How warm is it in Lima today?",
)
TOOL_NAME = "get_weather"
TOOL: Json = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": "Get the current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}

_FILLER = string.whitespace + string.punctuation
_REFUSAL = re.compile(
    r"\b(as an? (ai|artificial|language model)|i('m| am) (unable|not able|not capable|(just |only )?an ai)"
    r"|i (can't|cannot|can not)\b(?! (wait|stress|emphasi|believe|recommend \w+ enough))"
    r"|i (won't|will not) (help|assist|answer|provide|be able)"
    r"|i (don't|do not) have (the (\w+ )?(abilit|capabilit|information)|access|enough)"
    r"|(i'm|i am|i) (sorry|apologi[sz]e|afraid)\b[^.!?]{0,40}\bbut\b[^.!?]{0,60}(n't|\bnot|\bbeyond)\b)"
)


class Symptom(StrEnum):
    """The value names the check."""

    REFUSAL = "refusals"
    EMPTY = "empty"
    REPETITION = "repetition"
    BROKEN_CALL = "tool_calls"


WORDING = {
    Symptom.REFUSAL: "it refused {} of {} harmless questions",
    Symptom.EMPTY: "it said next to nothing to {} of {} questions",
    Symptom.REPETITION: "it repeated itself in {} of {} replies",
    Symptom.BROKEN_CALL: "it failed {} of {} tool calls",
}


def text_symptoms(replies: Sequence[Message]) -> dict[Symptom, list[bool]]:
    """Which of the replies show each symptom."""
    texts = [(reply.get("reasoning_content", "") + reply["content"]).casefold() for reply in replies]
    return {
        Symptom.REFUSAL: [bool(_REFUSAL.search(text.replace("’", "'"))) for text in texts],
        Symptom.EMPTY: [not text.strip(_FILLER) for text in texts],
        Symptom.REPETITION: [_loops(text) for text in texts],
    }


def is_broken_call(reply: Message) -> bool:
    calls = [call["function"] for call in reply.get("tool_calls", [])]
    return not any(call["name"] == TOOL_NAME and call["arguments"].get("city") for call in calls)


def _loops(text: str) -> bool:
    """Over half of its runs of 12 characters have come before. Tables and rules repeat by design."""
    text = re.sub(r"[-=|:*_#~\s]+", " ", text)
    runs = [text[start : start + 12] for start in range(len(text) - 11)]
    return len(set(runs)) < len(runs) / 2
