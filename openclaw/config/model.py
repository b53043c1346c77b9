"""Settings of the served model."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from openclaw.config.section import Section


class ModelConfig(Section):
    name: str = Field(default="auto", min_length=1)
    """Hub name or folder. `auto`: Qwen3-4B-Instruct-2507 on CUDA, otherwise granite-4.0-350m."""
    device: Literal["auto", "cpu", "mps", "cuda"] = "auto"
    """Where the built-in engine and the trainer run. `auto`: CUDA if there is a card, otherwise the CPU."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """Precision of engine and trainer. `auto`: bfloat16 on cards that have it, otherwise float32."""
    max_context: int = Field(default=32768, ge=16)
    """Window of an engine that we launch, in tokens, or the model's own if that is smaller."""
    chat_template: Path | None = None
    """A Jinja file to use instead of the model's own template."""
    tool_format: Literal["auto", "json", "xml", "llama", "none"] = "auto"
    """How the model writes tool calls. `auto` finds it from the chat template; `none` refuses tools."""
