r"""Cut a long text into blocks that are tokenized and cached apart, so that an edit costs only its own block.

The blocks' ids add up to those of the whole only if no token can span a cut. A byte-level tokenizer first
splits its text into words by a pattern, and then encodes each word alone. With each of `WORD_PATTERNS`:

- A word has no space after a character that is not white space, and no `，。、` after a letter. So a word
  ends at each `_WORD_END`, whatever comes before and after it.
- Nothing looks behind, so the words after that place do not depend on the text before it.
- Only `\s+(?!\S)` looks ahead, and only from white space. So the words before it are the same if the text
  ends there.

NFC neither composes nor reorders across such a place. Any other tokenizer is given its text whole: one in
SentencePiece's style may merge across spaces, and may put a space before each text.
"""

import re
import zlib
from collections.abc import Iterator

import orjson
from tokenizers import Tokenizer, normalizers

from openclaw.records import Json

BLOCK = 512
"""A block has about this many characters, or one line if that is longer."""

WORD_PATTERNS = tuple(
    rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{words}+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for words in (
        r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]",  # Granite 4, Llama 3
        r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]",  # Qwen 2 and 3
        r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]",  # Qwen 3.5
    )
)
"""All that is said of these also holds for GPT-2's pattern, which is built into the step `ByteLevel`."""

_WORD_END = re.compile(r"\S(?= )|[ぁ-ゖ一-龥](?=[，。、])")


def encodes_words_apart(tokenizer: Tokenizer) -> bool:
    """Whether it is known to give `blocks` the ids of their whole."""
    if not tokenizer.pre_tokenizer or not isinstance(tokenizer.normalizer, normalizers.NFC | None):
        return False
    splitter = orjson.loads(tokenizer.pre_tokenizer.__getstate__())
    match splitter.get("pretokenizers", [splitter]):
        case [*before, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            return all(step["type"] == "Digits" for step in before)
        case [step, {"type": "ByteLevel", "add_prefix_space": False}]:
            return _splits_words(step)
    return False


def _splits_words(step: Json) -> bool:
    return (
        step["type"] == "Split"
        and step["pattern"].get("Regex") in WORD_PATTERNS
        and (step["behavior"], step["invert"]) in (("Isolated", False), ("Removed", True))
    )


def blocks(text: str) -> Iterator[str]:
    """A line's own content decides whether a block starts in it, so an edit moves no cut in another line."""
    start = line_start = 0
    for line in text.split("\n"):
        line_end = line_start + len(line)
        is_chosen = zlib.crc32(line.encode()) % BLOCK < len(line)
        if is_chosen and (word := _WORD_END.search(text, line_start, line_end)):
            yield text[start : word.end()]
            start = word.end()
        line_start = line_end + 1
    yield text[start:]
