"""Checks of the model, and of whether training on it will fit."""

from collections.abc import Iterator

import psutil

from openclaw.cli.checks import Finding
from openclaw.cli.checks.machine import GB
from openclaw.cli.endpoint import OPENCLAW_PROMPT_TOKENS, existing_store
from openclaw.cli.status import warnings_in
from openclaw.config import Config
from openclaw.config.hardware import find_gpus
from openclaw.engine.plan import context_window
from openclaw.errors import UserError
from openclaw.model.codec import Codec, TemplateError
from openclaw.observe.status import status
from openclaw.training.memory import estimate_memory


def model(config: Config) -> Iterator[Finding]:
    codec = Codec.load(config.model)
    try:
        codec.encode_prompt([{"role": "user", "content": "Hello"}])
    except TemplateError as error:
        raise UserError(f"The chat template refuses a greeting ({error}). Set model.chat_template.") from None
    window = "" if config.engine.url else f", with a window of {context_window(config.model)} tokens"
    yield Finding("ok", f"{config.model.name}{window}.")
    if codec.supports_tools:
        yield Finding("ok", f"Its template calls tools in the {codec.tool_format} format.")
    else:
        yield Finding(
            "warn",
            "Its template has no tool calls, so a request with tools gets 400. "
            "For an agent, set another model.name or a model.chat_template.",
        )


def prompts(config: Config) -> Iterator[Finding]:
    limit = f"Turns of up to {config.train.max_tokens} tokens are trained on (train.max_tokens)."
    if config.train.max_tokens <= OPENCLAW_PROMPT_TOKENS:
        limit += " OpenClaw's full prompt is longer: use the settings from `openclaw-rl connect`."
    yield Finding("ok", limit)


def alerts(config: Config) -> Iterator[Finding]:
    if store := existing_store(config):
        for sentence in warnings_in(status(store)).values():
            yield Finding("warn", sentence)


def memory(config: Config) -> Iterator[Finding]:
    try:
        parts = estimate_memory(config)
    except (UserError, OSError, ValueError) as error:
        yield Finding("warn", str(error))
        return
    elsewhere = ("engine",) * bool(config.engine.url) + ("trainer",) * bool(config.ray.address)
    parts = {part: gb for part, gb in parts.items() if not part.startswith(elsewhere)}
    engine = sum(gb for part, gb in parts.items() if part.startswith("engine"))
    trainer = sum(parts.values()) - engine
    if config.model.device == "cuda":
        available = min((gpu.memory_gb for gpu in find_gpus()), default=0)
        engine /= len(config.engine.gpus) or 1
        apart = config.engine.sleep or not set(config.engine.gpus or [0]) & set(config.train.gpus or [0])
        needed, where = max(engine, trainer) if apart else engine + trainer, "on one card"
    else:
        available, needed, where = psutil.virtual_memory().total / GB, engine + trainer, "on this machine"
    detail = ", ".join(f"{part} {gb:.1f}" for part, gb in parts.items()) or "all of it runs elsewhere"
    message = (
        f"An estimate from the model's shape, not a measurement: about {needed:.1f} GB of "
        f"{available:.0f} GB {where}, at the longest lengths ({detail})."
    )
    if needed > available:
        yield Finding(
            "warn", f"{message} Lower train.max_tokens or model.max_context, or set train.quantize=nf4."
        )
    else:
        yield Finding("ok", message)
