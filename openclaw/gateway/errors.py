"""Refusals and failures, before an API gives them its own shape."""

from typing import Self

RETRY_AFTER_S = 5


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, *, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        self.param = param

    def without_frames(self) -> Self:
        """Let go of the traceback, whose frames would hold a refused request until a garbage collection."""
        self.__traceback__ = self.__cause__ = self.__context__ = None
        return self

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 408:
            return {"Connection": "close"}
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": str(RETRY_AFTER_S)} if self.status in (429, 503) else {}


class ContextOverflowError(ApiError):
    """Clients recognise this wording and compact their history. Any other fails their turn."""

    def __init__(self, window: int, tokens: int) -> None:
        super().__init__(
            400,
            f"This model's maximum context length is {window} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages.",
            code="context_length_exceeded",
            param="messages",
        )
        self.window = window
        self.tokens = tokens


def invalid(param: str, problem: str) -> ApiError:
    return ApiError(400, f"{param}: {problem}", code="invalid_value", param=param)


def unsupported(param: str, reason: str) -> ApiError:
    return ApiError(400, f"{param} is not supported: {reason}.", code="unsupported_parameter", param=param)
