"""A chat template, and what it can take: found at load by rendering small conversations with it."""

import re
from collections.abc import Sequence

from openclaw.codec import history
from openclaw.codec.calls import ToolFormat
from openclaw.codec.jinja import TemplateError, compile_template, render
from openclaw.codec.vocabulary import MARK, Vocabulary, without_marks
from openclaw.errors import UserError
from openclaw.records import Json, Message, ToolCall
from openclaw.surrogates import well_formed

_TOOL: Json = {
    "type": "function",
    "function": {
        "name": "probe_tool",
        "description": "probe_description",
        "parameters": {"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}},
    },
}
_CALL: ToolCall = {
    "id": "probe0001",
    "type": "function",
    "function": {"name": "probe_tool", "arguments": {"key": "probe_value"}},
}
_SYSTEM: Message = {"role": "system", "content": "probe_system"}
_USER: Message = {"role": "user", "content": "probe_user"}
_REPLY: Message = {"role": "assistant", "content": "probe_reply"}
_CALLING: Message = {"role": "assistant", "content": "", "tool_calls": [_CALL]}
_RESULT: Message = {"role": "tool", "content": "probe_result", "tool_call_id": _CALL["id"]}

_CALL_AS_WRITTEN: dict[ToolFormat, str] = {
    "json": r'<tool_call>\s*\{"name": ?"probe_tool", ?"arguments"',
    "xml": r"<tool_call>\s*<function=probe_tool>",
    "llama": r'\{"name": "probe_tool", "parameters": \{"key"',
}
_SPLITS_ON_THINK = re.compile(r"""split\(\s*['"]</think>""")


class ChatTemplate:
    """Renders to text in which the template's own added tokens, and no others, are marked."""

    def __init__(self, source: str, named_tokens: dict[str, str], vocabulary: Vocabulary) -> None:
        self._named_tokens = {name: vocabulary.mark(token) for name, token in named_tokens.items()}
        self._template = compile_template(source, vocabulary.mark)
        try:
            self._render([_USER])
        except TemplateError as error:
            raise UserError(f"The chat template cannot render one user message. {error}") from error

        # Phi's templates build a token from parts: '<|' + role + '|>'.
        if built := vocabulary.unmarked_tokens(self._sample()):
            self._template = compile_template(source, lambda text: _mark_start(vocabulary.mark(text), built))
        if lost := vocabulary.unmarked_tokens(self._sample()):
            raise UserError(
                f"The chat template builds {min(lost)} in a way that cannot be told from a user typing it. "
                "Set model.chat_template to a copy that writes the token whole."
            )

        called = without_marks(self._try([_USER, _CALLING, _RESULT], [_TOOL]))
        self._shows_calls = "probe_value" in called
        self.shows_tools = "probe_description" in self._try([_SYSTEM, _USER], [_TOOL]) + called
        formats = (name for name, pattern in _CALL_AS_WRITTEN.items() if re.search(pattern, called))
        self.tool_format: ToolFormat = next(formats, "none") if self.shows_tools else "none"
        self._repairs = self._find_repairs(source)

    def render(self, messages: Sequence[Message], tools: Sequence[Json], arguments: Json) -> str:
        if not messages:
            raise TemplateError("A conversation needs at least one message.")
        if taken := arguments.keys() & {"messages", "tools", "add_generation_prompt", *self._named_tokens}:
            raise TemplateError(f"The template argument {min(taken)} cannot be set by a request.")
        if not self._shows_calls and any(message.get("tool_calls") for message in messages):
            raise TemplateError("This model does not support tools: its chat template leaves out tool calls.")
        try:
            conversation = [history.tidy(message) for message in well_formed(list(messages))]
            for repair in self._repairs:
                conversation = repair(conversation)
            return self._render(conversation, well_formed(list(tools)), well_formed(arguments))
        except RecursionError as error:
            raise TemplateError("The request is nested too deeply for the chat template.") from error

    def _find_repairs(self, source: str) -> list[history.Repair]:
        """A template may refuse a shape or silently leave it out, so each probe looks for its own words."""
        parallel: list[Message] = [_USER, {**_CALLING, "tool_calls": [_CALL, _CALL]}, _RESULT, _RESULT]
        needed: dict[history.Repair, bool] = {
            history.lift_reasoning: bool(_SPLITS_ON_THINK.search(source)),
            history.no_system_message: "probe_system" not in self._try([_SYSTEM, _USER]),
            history.one_system_message: "probe_system" not in self._try([_USER, _REPLY, _SYSTEM, _USER]),
            history.join_user_messages: self._try([_USER, _USER]).count("probe_user") < 2,
            history.one_call_a_message: self._try(parallel, [_TOOL]).count("probe_value") < 2,
        }
        return [repair for repair, is_needed in needed.items() if is_needed]

    def _sample(self) -> str:
        """Everything that the template is likely to write, around words that hold no added token."""
        return (
            self._try([_SYSTEM, _USER])
            + self._try([_USER, _REPLY, _USER])
            + self._try([_USER, _CALLING, _RESULT], [_TOOL])
        )

    def _try(self, messages: list[Message], tools: Sequence[Json] = ()) -> str:
        try:
            return self._render(messages, tools)
        except TemplateError:
            return ""

    def _render(
        self, messages: list[Message], tools: Sequence[Json] = (), arguments: Json | None = None
    ) -> str:
        given = {"messages": messages, "tools": list(tools) or None, "add_generation_prompt": True}
        return render(self._template, {"documents": None, **(arguments or {}), **self._named_tokens, **given})


def _mark_start(literal: str, tokens: set[str]) -> str:
    """Mark the end of `literal` if one of `tokens` starts that way. One character is too little to go by."""
    starts = {token[:length] for token in tokens for length in range(2, len(token))}
    start = max(filter(literal.endswith, starts), key=len, default=None)
    return literal.removesuffix(start) + MARK + start if start else literal
