"""OpenAI's Responses API: the answer. `responses_input` reads the request."""

from itertools import count

from openclaw.gateway.request import ApiError, Reply
from openclaw.gateway.wire.base import Api, arguments_text, event
from openclaw.gateway.wire.chat import error_body
from openclaw.gateway.wire.responses_input import ID_PREFIX, parse
from openclaw.model.codec.reply import Call, Delta, Reasoning, Text
from openclaw.records import Json, ToolCall


def answer(reply: Reply) -> Json:
    output: list[Json] = []
    if reasoning := reply.message.get("reasoning_content"):
        output.append(_written(reply, len(output), Reasoning(reasoning)))
    if text := reply.message["content"]:
        output.append(_written(reply, len(output), Text(text)))
    output += [_function_call(reply, *each) for each in enumerate(reply.message.get("tool_calls", ()))]
    return _finished(reply, output)


class Events:
    """Reasoning goes out as its own summary, because that is the part which clients show."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._numbers = count()
        self._call_numbers = count()
        self._output: list[Json] = []
        self._pieces: list[Text | Reasoning] = []

    def opening(self) -> bytes:
        return self._event("response.created", response=_response(self._reply, [])) + self.keepalive()

    def delta(self, delta: Delta) -> bytes:
        if isinstance(delta, Call):
            return self._leave() + self._call(delta.call)
        frames = b""
        if not self._pieces or type(self._pieces[0]) is not type(delta):
            frames = self._leave() + self._enter(type(delta)(""))
        self._pieces.append(delta)
        return frames + self._text_event(delta, "delta", delta=delta.text)

    def keepalive(self) -> bytes:
        return self._event("response.in_progress", response=_response(self._reply, []))

    def closing(self) -> bytes:
        frames = self._leave()
        response = _finished(self._reply, self._output)
        return frames + self._event(f"response.{response['status']}", response=response)

    def failure(self, error: ApiError) -> bytes:
        """The SDKs raise on a frame that has `error`. Other clients wait for `response.failed`."""
        fields = {"code": error.code, "message": error.message}
        failed = _response(self._reply, self._output) | {"status": "failed", "error": fields}
        frames = self._event("error", param=error.param, **fields, **error_body(error))
        return frames + self._event("response.failed", response=failed)

    def _enter(self, empty: Text | Reasoning) -> bytes:
        item = _written(self._reply, len(self._output), empty)
        item |= {"content": [], "status": "in_progress"} if isinstance(empty, Text) else {"summary": []}
        return self._item_event("added", item) + self._part_event(empty, "added")

    def _leave(self) -> bytes:
        if not self._pieces:
            return b""
        whole = type(self._pieces[0])("".join(piece.text for piece in self._pieces))
        self._pieces = []
        frames = self._text_event(whole, "done", text=whole.text) + self._part_event(whole, "done")
        return frames + self._done(_written(self._reply, len(self._output), whole))

    def _call(self, call: ToolCall) -> bytes:
        item = _function_call(self._reply, next(self._call_numbers), call)
        where = {"item_id": item["id"], "output_index": len(self._output)}
        kind = "response.function_call_arguments"
        return (
            self._item_event("added", item | {"arguments": "", "status": "in_progress"})
            + self._event(f"{kind}.delta", **where, delta=item["arguments"])
            + self._event(f"{kind}.done", **where, name=item["name"], arguments=item["arguments"])
            + self._done(item)
        )

    def _done(self, item: Json) -> bytes:
        frames = self._item_event("done", item)
        self._output.append(item)
        return frames

    def _item_event(self, stage: str, item: Json) -> bytes:
        return self._event(f"response.output_item.{stage}", output_index=len(self._output), item=item)

    def _part_event(self, piece: Text | Reasoning, stage: str) -> bytes:
        kind = "content_part" if isinstance(piece, Text) else "reasoning_summary_part"
        return self._event(f"response.{kind}.{stage}", **self._where(piece), part=_part(piece))

    def _text_event(self, piece: Text | Reasoning, stage: str, **fields: str) -> bytes:
        if isinstance(piece, Text):
            return self._event(f"response.output_text.{stage}", **self._where(piece), logprobs=[], **fields)
        return self._event(f"response.reasoning_summary_text.{stage}", **self._where(piece), **fields)

    def _where(self, piece: Text | Reasoning) -> Json:
        index = len(self._output)
        part_index = "content_index" if isinstance(piece, Text) else "summary_index"
        return {"item_id": _item_id(self._reply, index, piece), "output_index": index, part_index: 0}

    def _event(self, kind: str, **fields: object) -> bytes:
        return event(kind, {"sequence_number": next(self._numbers), **fields})


def _response(reply: Reply, output: list[Json]) -> Json:
    request = reply.request
    return {
        "id": reply.id,
        "object": "response",
        "created_at": int(reply.created_at),
        "model": request.model,
        "status": "in_progress",
        "output": output,
        "error": None,
        "incomplete_details": None,
        "usage": None,
        "store": request.referable,
        "parallel_tool_calls": request.parallel_calls,
        "text": {"format": request.text_format or {"type": "text"}},
        "tool_choice": "required" if request.forces_call else "auto",
        "tools": [{"type": "function", "strict": False, **tool["function"]} for tool in request.tools],
    }


def _finished(reply: Reply, output: list[Json]) -> Json:
    cut = reply.finish_reason == "length"
    return _response(reply, output) | {
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "usage": {
            "input_tokens": reply.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": reply.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        },
    }


def _item_id(reply: Reply, index: int, piece: Text | Reasoning) -> str:
    return f"{'msg' if isinstance(piece, Text) else 'rs'}_{reply.id.removeprefix(ID_PREFIX)}{index}"


def _part(piece: Text | Reasoning) -> Json:
    if isinstance(piece, Text):
        return {"type": "output_text", "text": piece.text, "annotations": []}
    return {"type": "summary_text", "text": piece.text}


def _written(reply: Reply, index: int, piece: Text | Reasoning) -> Json:
    id_, parts = _item_id(reply, index, piece), [_part(piece)]
    if isinstance(piece, Text):
        return {"type": "message", "id": id_, "role": "assistant", "status": "completed", "content": parts}
    return {"type": "reasoning", "id": id_, "summary": parts}


def _function_call(reply: Reply, number: int, call: ToolCall) -> Json:
    name = call["function"]["name"]
    namespace, name = reply.request.namespaced.get(name, ("", name))
    return {
        "type": "function_call",
        "id": f"fc_{reply.id.removeprefix(ID_PREFIX)}{number}",
        "call_id": call["id"],
        **({"namespace": namespace} if namespace else {}),
        "name": name,
        "arguments": arguments_text(call),
        "status": "completed",
    }


RESPONSES = Api(ID_PREFIX, parse, answer, Events, error_body)
