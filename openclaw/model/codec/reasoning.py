"""How each family of models marks the reasoning that opens a reply."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ReasoningTags:
    opening: str
    closing: str
    empty: str
    """What starts a reply that has no reasoning."""
    answer: str = ""
    """What such a reply must start with, though it is no part of the answer."""
    cut_short: str = ""
    """What ends a block that the template has opened, with nothing in it."""


THINK = ReasoningTags("<think>", "</think>", "<think>\n\n</think>\n\n", cut_short="\n</think>\n\n")

_FINAL = "<|channel|>final<|message|>"
_OTHERS = (
    ReasoningTags(
        "<|channel>thought", "<channel|>", "<|channel>thought\n<channel|>", cut_short="<channel|>"
    ),  # Gemma 4
    ReasoningTags("[THINK]", "[/THINK]", "[THINK][/THINK]", cut_short="[/THINK]"),  # Mistral
    ReasoningTags(
        "<|channel|>analysis<|message|>", f"<|end|><|start|>assistant{_FINAL}", _FINAL, answer=_FINAL
    ),  # gpt-oss
)


def tags_in(template: str) -> ReasoningTags:
    """Those that a chat template's source names."""
    return next((tags for tags in _OTHERS if tags.opening in template), THINK)
