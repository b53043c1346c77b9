"""The three APIs by route. Each module translates one to and from `ChatRequest` and `Reply`."""

from openclaw.gateway.wire.base import Api
from openclaw.gateway.wire.chat import CHAT
from openclaw.gateway.wire.messages import MESSAGES
from openclaw.gateway.wire.responses import RESPONSES

__all__ = ["APIS", "MESSAGES", "Api", "api_of"]

APIS = {"/v1/chat/completions": CHAT, "/v1/messages": MESSAGES, "/v1/responses": RESPONSES}


def api_of(path: str) -> Api:
    """The API whose error shape a caller of `path` expects."""
    return MESSAGES if "/messages" in path else CHAT
