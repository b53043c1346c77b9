"""The one object that turns messages into ids and ids into replies."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from openclaw.config.serving import ModelConfig
from openclaw.errors import UserError
from openclaw.model.codec.calls import ToolFormat
from openclaw.model.codec.files import ModelFiles
from openclaw.model.codec.markup import THINK, THINK_END
from openclaw.model.codec.reply import ReplyParser
from openclaw.model.codec.template import ChatTemplate, TemplateError
from openclaw.model.codec.vocabulary import Vocabulary, without_marks
from openclaw.records import Json, Message
from openclaw.text.unicode import well_formed

_TAIL = 16
"""Enough of a prompt's end, in tokens or characters, to hold `<think>` and the blank after it."""


class Codec:
    """Safe to share between threads. Each reply needs a parser of its own."""

    def __init__(self, files: ModelFiles, tool_format: ToolFormat | None = None) -> None:
        self._vocabulary = vocabulary = Vocabulary(files.tokenizer)
        self._plain = ChatTemplate(files.template, files.named_tokens, vocabulary)
        self._with_tools = (
            ChatTemplate(files.tool_template, files.named_tokens, vocabulary)
            if files.tool_template
            else self._plain
        )
        if tool_format not in (None, "none") and not self._with_tools.shows_tools:
            raise UserError(
                f"model.tool_format is {tool_format}, but the chat template never shows the tools to the "
                "model. Set model.chat_template to one that does."
            )
        self.tool_format: ToolFormat = tool_format or self._with_tools.tool_format
        self.supports_tools = self.tool_format != "none"
        self.fingerprint = vocabulary.fingerprint
        self.stop_ids = files.stop_ids

    @classmethod
    def load(cls, config: ModelConfig) -> Self:
        files = ModelFiles.read(config.name, config.chat_template)
        return cls(files, None if config.tool_format == "auto" else config.tool_format)

    def encode_prompt(
        self,
        messages: Sequence[Message],
        tools: Sequence[Json] = (),
        *,
        template_args: Json | None = None,
        prefill: str = "",
        most: int | None = None,
    ) -> list[int]:
        """The conversation, the generation prompt, and then `prefill` as the start of the answer.

        Only the template can write an added token: in any argument, the string of one stays text.
        With `most`, it raises `TooManyTokens` once there are more, and may raise `UnbrokenText`.
        """
        if tools and not self.supports_tools:
            raise TemplateError("This model does not support tools: its chat template has no known format.")
        template = self._with_tools if tools else self._plain
        marked = template.render(messages, tools, template_args or {})
        if prefill and _opens_reasoning(without_marks(marked[-_TAIL:])):
            marked += self._vocabulary.mark(f"\n{THINK_END}\n\n")
        return self._vocabulary.encode_marked(marked + well_formed(prefill), most)

    def anticipate(self, reply: Message) -> None:
        """Put `reply` into the cache, as the template will write it once it has been answered."""
        answer = Message(role="tool" if reply.get("tool_calls") else "user", content=".")
        with suppress(TemplateError):
            self.encode_prompt([Message(role="user", content="."), reply, answer])

    def encode_text(self, text: str) -> list[int]:
        """The ids of `text`, in which the string of an added token stays text."""
        return self._vocabulary.encode_marked(well_formed(text))

    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`, special tokens included."""
        return self._vocabulary.decode(ids)

    def reply_parser(
        self, prompt_ids: Sequence[int], tools: Sequence[Json] = (), stop: Sequence[str] = ()
    ) -> ReplyParser:
        return ReplyParser(
            self._vocabulary,
            stop_ids=self.stop_ids,
            stop=stop,
            tools=tools,
            tool_format=self.tool_format if tools else "none",
            thinking=_opens_reasoning(self.decode(prompt_ids[-_TAIL:])),
        )


def _opens_reasoning(prompt_end: str) -> bool:
    return prompt_end.rstrip().endswith(THINK)
