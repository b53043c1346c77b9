"""The three APIs, by route."""

from openclaw.gateway.wire import chat_in, chat_out, messages_in, messages_out, responses_in, responses_out
from openclaw.gateway.wire.api import Api

CHAT = Api("chatcmpl-", chat_in.parse, chat_out.body, chat_out.Events, chat_out.error_body)
MESSAGES = Api("msg_", messages_in.parse, messages_out.body, messages_out.Events, messages_out.error_body)
RESPONSES = Api("resp_", responses_in.parse, responses_out.body, responses_out.Events, chat_out.error_body)

APIS = {"/v1/chat/completions": CHAT, "/v1/messages": MESSAGES, "/v1/responses": RESPONSES}


def api_of(path: str) -> Api:
    """The API whose error shape a caller of `path` expects."""
    return MESSAGES if "/messages" in path else CHAT
