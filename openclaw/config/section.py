"""What every group of settings has in common."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr


class Section(BaseModel):
    """Read-only, closed to unknown keys, and documented by the string under each field."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL such as http://127.0.0.1:8000")
    return url.rstrip("/")


def _engine_url(url: str) -> str:
    if url.endswith("/v1"):
        raise ValueError("leave out the /v1")
    return url


def _sendable(key: SecretStr | None) -> SecretStr | None:
    if key and not key.get_secret_value().isprintable():
        raise ValueError("the key holds a line break or another control character")
    return key


def _listed(value: Any) -> Any:
    if value is None:
        return ()
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(_listed)
"""Lets a list setting be given as one value, or as several with commas between them."""

Url = Annotated[str, AfterValidator(_http_url)]
EngineUrl = Annotated[Url, AfterValidator(_engine_url)]
Key = Annotated[
    SecretStr | None, BeforeValidator(lambda key: None if key == "" else key), AfterValidator(_sendable)
]
Gpus = Annotated[tuple[Annotated[int, Field(ge=0)], ...], OneOrMore]


def plain(key: SecretStr | None) -> str | None:
    return key.get_secret_value() if key else None
