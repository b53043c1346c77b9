"""The base class of every group of settings, and the field types that the groups share."""

from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr


class Section(BaseModel):
    """A read-only group of settings that refuses unknown keys. The string under a field documents it."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    if parts.scheme not in ("http", "https") or not host or "$" in host or parts.port == 0:
        raise ValueError("expected a URL such as http://127.0.0.1:8000")
    return url.rstrip("/")


def _engine_url(url: str) -> str:
    if url.endswith("/v1"):
        raise ValueError("leave out the /v1")
    return url


def _as_in_a_header(key: SecretStr | None) -> SecretStr | None:
    """HTTP drops the spaces around a header's value, so a key that kept them would never match."""
    if key is None:
        return None
    text = key.get_secret_value()
    if not text.isprintable() or text.isspace():
        raise ValueError("the key is blank, or holds a line break or another control character")
    return SecretStr(text.strip())


def as_list(value: Any) -> Any:
    """The items of a list setting that was given as a list, as one value, or as `a,b`."""
    if value is None:
        return ()
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = BeforeValidator(as_list)
"""Lets a list setting be given as one value, or as several with commas between them."""

AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Url = Annotated[str, AfterValidator(_http_url)]
EngineUrl = Annotated[Url, AfterValidator(_engine_url)]
Key = Annotated[
    SecretStr | None, BeforeValidator(lambda key: None if key == "" else key), AfterValidator(_as_in_a_header)
]
Gpus = Annotated[tuple[Annotated[int, Field(ge=0)], ...], OneOrMore]


def plain(key: SecretStr | None) -> str | None:
    """The text of a key, or None if it is unset."""
    return key.get_secret_value() if key else None
