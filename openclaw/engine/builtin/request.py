"""The bodies that the server accepts, with vLLM's names and bounds."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError

from openclaw.engine.protocol import EngineError
from openclaw.records import Json

MAX_LOGPROBS = 256

TokenId = Annotated[StrictInt, Field(ge=0)]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


class Completion(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model: str
    prompt: list[TokenId] = Field(min_length=1)
    max_tokens: int = Field(16, ge=1)
    stream: bool = False
    temperature: float = Field(1.0, ge=0)
    top_p: float = Field(1.0, gt=0, le=1)
    top_k: int = Field(0, ge=-1)
    presence_penalty: float = Field(0.0, ge=-2, le=2)
    frequency_penalty: float = Field(0.0, ge=-2, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    stop: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(_listed)] = []
    stop_token_ids: Annotated[list[TokenId], BeforeValidator(_listed)] = []
    ignore_eos: bool = False
    logprobs: int | None = Field(None, ge=0, le=MAX_LOGPROBS)
    logprob_token_ids: Annotated[list[TokenId], BeforeValidator(_listed)] = []
    prompt_logprobs: int | None = Field(None, ge=0, le=MAX_LOGPROBS)
    # Named so that any other value is refused, not ignored.
    n: Literal[1] = 1
    min_p: float = Field(0.0, ge=0, le=0)
    repetition_penalty: float = Field(1.0, ge=1, le=1)


class AdapterName(BaseModel):
    lora_name: str = Field(min_length=1)


class AdapterSource(AdapterName):
    lora_path: str = Field(min_length=1)


_Body = TypeVar("_Body", bound=BaseModel)


def parse(kind: type[_Body], body: Json) -> _Body:
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise EngineError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}", status=400) from error
