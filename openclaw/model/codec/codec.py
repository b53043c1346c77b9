"""`Codec`, which turns messages into ids and ids into replies, and the model files that it needs."""

import json
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tokenizers import Tokenizer

from openclaw.config.serving import ModelConfig
from openclaw.errors import UserError
from openclaw.model.codec.calls import ToolFormat
from openclaw.model.codec.grammar import write_grammar
from openclaw.model.codec.reasoning import tags_in
from openclaw.model.codec.reply import ReplyParser
from openclaw.model.codec.template import ChatTemplate, TemplateError
from openclaw.model.codec.vocabulary import Vocabulary, without_marks
from openclaw.model.hub import model_folder
from openclaw.records import Json, Message, Structure
from openclaw.text.unicode import well_formed

_TAIL = 32
"""Enough of a prompt's end, in tokens or characters, to hold an opening tag and the whitespace after it."""


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """The tokenizer, chat templates and stop tokens in a model's folder."""

    tokenizer: Tokenizer
    template: str
    tool_template: str | None
    """The template for requests with tools, if the model has a separate one."""
    named_tokens: dict[str, str]
    """`bos_token`, `eos_token` and the like, which templates use as variables."""
    stop_ids: tuple[int, ...]

    @classmethod
    def read(cls, name: str, chat_template: Path | None = None) -> Self:
        """Read the files of the model `name`. `chat_template` replaces the model's own templates."""
        folder = model_folder(name, weights=False)
        tokenizer = _tokenizer(folder / "tokenizer.json")
        settings = _json(folder / "tokenizer_config.json")
        templates = {"default": _text(chat_template)} if chat_template else _templates(folder, settings)
        if not templates.get("default"):
            raise UserError(
                f"{name} has no default chat template. Use the instruction-tuned model, or set "
                "model.chat_template to a Jinja file."
            )
        named = _named_tokens(_json(folder / "special_tokens_map.json")) | _named_tokens(settings)
        stop_ids = _stop_ids(folder, tokenizer.token_to_id(named.get("eos_token", "")))
        if not stop_ids:
            raise UserError(
                f"{name} names no token that ends a reply. Set eos_token_id in its generation_config.json."
            )
        return cls(tokenizer, templates["default"], templates.get("tool_use"), named, stop_ids)


def _tokenizer(path: Path) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_buffer(_text(path).encode())
    except ValueError as error:
        raise UserError(f"{path} is not a tokenizer: {error}") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _templates(folder: Path, settings: Json) -> dict[str, str]:
    """Templates by name. As in Transformers, Jinja files win over the tokenizer's settings."""
    paths = {path.stem: path for path in folder.glob("additional_chat_templates/*.jinja")}
    paths["default"] = folder / "chat_template.jinja"
    if found := {name: _text(path) for name, path in paths.items() if path.exists()}:
        return found
    inline = settings.get("chat_template") or _json(folder / "chat_template.json").get("chat_template")
    if isinstance(inline, list):
        return {entry["name"]: entry["template"] for entry in inline}
    return inline if isinstance(inline, dict) else {"default": inline or ""}


def _named_tokens(settings: Json) -> dict[str, str]:
    tokens = {
        key: value.get("content") if isinstance(value, dict) else value
        for key, value in settings.items()
        if key.endswith("_token")
    }
    return {key: token for key, token in tokens.items() if isinstance(token, str)}


def _stop_ids(folder: Path, eos_id: int | None) -> tuple[int, ...]:
    generation = _json(folder / "generation_config.json") or _json(folder / "config.json")
    listed = generation.get("eos_token_id")
    ids = [eos_id, *(listed if isinstance(listed, list) else [listed])]
    return tuple(dict.fromkeys(id_ for id_ in ids if isinstance(id_, int) and id_ >= 0))


def _json(path: Path) -> Json:
    """The JSON object in a file, or an empty one if the file does not exist."""
    try:
        value = json.loads(_text(path)) if path.exists() else {}
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise UserError(f"{path} must hold a JSON object.")
    return value


def _text(path: Path) -> str:
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"Cannot read {path}: it is not UTF-8 text.") from error


class Codec:
    """One model's tokenizer and chat template. It is thread-safe, but each reply needs its own parser."""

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
        self._tags = tags_in(files.template)
        self._skips_reasoning = False

    @classmethod
    def load(cls, config: ModelConfig) -> Self:
        files = ModelFiles.read(config.name, config.chat_template)
        return cls(files, None if config.tool_format == "auto" else config.tool_format)

    def private(self) -> Self:
        """A light copy for another person, whose speed tells nothing of what others have sent."""
        private = copy(self)
        private._vocabulary = self._vocabulary.private()
        return private

    def without_reasoning(self) -> Self:
        """A light copy for a model that reasons unasked. Its prompts end where the answer starts."""
        direct = copy(self)
        direct._skips_reasoning = True
        return direct

    def encode_prompt(
        self,
        messages: Sequence[Message],
        tools: Sequence[Json] = (),
        *,
        template_args: Json | None = None,
        prefill: str = "",
        most: int | None = None,
        structured: bool = False,
    ) -> list[int]:
        """The ids of the conversation, the generation prompt, and `prefill` as the start of the answer.

        Only the template can produce an added token: in any argument, a token's string is encoded as plain
        text. `most` bounds the work: past that many tokens it raises `TooManyTokens`, and it may raise
        `UnbrokenText`. A `structured` reply starts with its answer, as one with a prefill does.
        """
        if tools and not self.supports_tools:
            raise TemplateError("This model does not support tools: its chat template has no known format.")
        template = self._with_tools if tools else self._plain
        marked = template.render(messages, tools, template_args or {})
        if prefill or structured or self._skips_reasoning:
            is_open = self._opens_reasoning(without_marks(marked[-_TAIL:]))
            start = self._tags.empty if self._skips_reasoning else self._tags.answer
            marked += self._vocabulary.mark(self._tags.cut_short if is_open else start)
        return self._vocabulary.encode_marked(marked + well_formed(prefill), most)

    def anticipate(self, reply: Message) -> None:
        """Tokenize `reply` as the next prompt will contain it, so that the next request finds it cached."""
        answer = Message(role="tool" if reply.get("tool_calls") else "user", content=".")
        with suppress(TemplateError):
            self.encode_prompt([Message(role="user", content="."), reply, answer])

    def encode_text(self, text: str) -> list[int]:
        """The ids of `text`. An added token's string is encoded as plain text."""
        return self._vocabulary.encode_marked(well_formed(text))

    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`, special tokens included."""
        return self._vocabulary.decode(ids)

    def grammar(self, structure: Structure, tools: Sequence[Json], *, parallel: bool = True) -> str:
        """The Lark grammar of a structured reply, or a `SchemaError`. A new schema blocks for a moment."""
        return write_grammar(structure, tools, self.tool_format, self._vocabulary, parallel=parallel)

    def reply_parser(
        self,
        prompt_ids: Sequence[int],
        tools: Sequence[Json] = (),
        stop: Sequence[str] = (),
        *,
        structured: bool = False,
    ) -> ReplyParser:
        """A parser for the reply to `prompt_ids`. It looks for tool calls only if `tools` were offered."""
        tool_format = "json" if structured and self.tool_format == "xml" else self.tool_format
        return ReplyParser(
            self._vocabulary,
            stop_ids=self.stop_ids,
            stop=stop,
            tools=tools,
            tool_format=tool_format if tools else "none",
            tags=self._tags,
            thinking=self._opens_reasoning(self.decode(prompt_ids[-_TAIL:])),
        )

    def read_reply(
        self, prompt_ids: Sequence[int], ids: Sequence[int], tools: Sequence[Json] = ()
    ) -> Message:
        """The message in a reply that has been generated whole."""
        parser = self.reply_parser(prompt_ids, tools)
        parser.feed(ids)
        parser.finish()
        return parser.message

    def _opens_reasoning(self, prompt_end: str) -> bool:
        return prompt_end.rstrip().endswith(self._tags.opening)
