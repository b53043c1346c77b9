"""`connect`: settings that point each client at the gateway. They name the key's variable, never the key."""

import json
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from openclaw.cli.common import Arguments, JsonFlag, console, existing_store, print_json
from openclaw.errors import UserError
from openclaw.gateway.request import MODEL, SIDE_MODEL

if TYPE_CHECKING:
    from openclaw.config import Config

OPENCLAW_PROMPT_TOKENS = 14_000
"""The length of OpenClaw's own prompt, with its default tools, skills and workspace files."""

_CONVERSATION_TOKENS = 2_000


@dataclass(frozen=True)
class Endpoint:
    """What a client must know about the gateway."""

    url: str
    """Without `/v1`."""
    key_variable: str | None
    context_window: int
    small_prompt: bool
    """Cut OpenClaw's own prompt from about 14,000 tokens to about 2,000."""


def connect(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Print the settings that point OpenClaw, the OpenAI and Anthropic SDKs and curl at this gateway."""
    from openclaw.config import load_config

    endpoint = _find_endpoint(load_config(arguments or []))
    openclaw = _for_openclaw(endpoint)
    openai = _for_openai_sdk(endpoint)
    anthropic = _for_anthropic_sdk(endpoint)
    curl = _for_curl(endpoint)
    if as_json:
        print_json(
            {
                "url": f"{endpoint.url}/v1",
                "model": MODEL,
                "side_model": SIDE_MODEL,
                "context_window": endpoint.context_window,
                "key_variable": endpoint.key_variable,
                "small_prompt": endpoint.small_prompt,
                "openclaw": openclaw,
                "openai": openai,
                "anthropic": anthropic,
                "curl": curl,
            }
        )
        return

    advice = "Merge this into ~/.openclaw/openclaw.json, or pipe it to `openclaw config patch --stdin`."
    if endpoint.small_prompt:
        advice += (
            "\nIt also leaves out skills, workspace files and all but the file tools: OpenClaw's full prompt"
            "\nis about 14,000 tokens, too long to train on with this hardware or train.max_tokens."
        )
    _section("OpenClaw", f"{advice}\n\n{json.dumps(openclaw, indent=2)}")
    _section("OpenAI SDK", openai)
    _section("Anthropic SDK", anthropic)
    _section("curl", curl)
    if endpoint.key_variable:
        _section("Key", f"Set {endpoint.key_variable} to the gateway's key wherever the client runs.")


def _section(title: str, text: str) -> None:
    console.print(f"# {title}", style="bold")
    console.print(text, markup=False, end="\n\n")


def _find_endpoint(config: "Config") -> Endpoint:
    """Describe the running gateway if there is one, and otherwise the one that these settings would start."""
    import asyncio

    from openclaw.config.loading import KEY_VARIABLES
    from openclaw.engine.plan import context_window
    from openclaw.runtime.stages import local_url

    store = existing_store(config)
    if store and (gateway := store.processes.find("gateway")):
        parts = urlsplit(gateway.url)
        url = local_url(parts.hostname or config.gateway.host, parts.port or config.gateway.port)
        has_key, window = gateway.key is not None, store.health.note("max_context")
    else:
        url = local_url(config.gateway.host, config.gateway.port)
        has_key, window = config.gateway.api_key is not None, None
    if window is None:
        window = asyncio.run(_external_window(config)) if config.engine.url else context_window(config.model)
    full_prompt_fits = min(window, config.train.max_tokens) >= OPENCLAW_PROMPT_TOKENS + _CONVERSATION_TOKENS
    return Endpoint(
        url=url,
        key_variable=KEY_VARIABLES["gateway.api_key"] if has_key else None,
        context_window=window,
        small_prompt=config.model.device != "cuda" or not full_prompt_fits,
    )


async def _external_window(config: "Config") -> int:
    """The smallest context window among the external engines that answer."""
    from openclaw.config.section import plain
    from openclaw.engine.client import EngineClient, EngineError
    from openclaw.store.locks import Address

    key = plain(config.engine.api_key)
    windows, problem = [], None
    for url in config.engine.url:
        try:
            async with EngineClient(Address(url, key), read_timeout_s=20) as engine:
                windows.append((await engine.info(config.model.name)).max_context)
        except EngineError as error:
            problem = error
    if not windows:
        raise UserError(f"Only the engine knows its context window. {problem} Start it, or fix engine.url.")
    return min(windows)


def _for_openclaw(endpoint: Endpoint) -> dict[str, Any]:
    limits = {
        "contextWindow": endpoint.context_window,
        "maxTokens": min(1024 if endpoint.small_prompt else 8192, endpoint.context_window // 4),
    }
    provider = {
        "baseUrl": f"{endpoint.url}/v1",
        "apiKey": f"${{{endpoint.key_variable}}}" if endpoint.key_variable else "none",
        "api": "openai-completions",
        "models": [
            {"id": model, "name": model, **limits, "compat": {"sendSessionAffinityHeaders": True}}
            for model in (MODEL, SIDE_MODEL)
        ],
    }
    side = f"rl/{SIDE_MODEL}"
    defaults: dict[str, Any] = {
        "model": {"primary": f"rl/{MODEL}"},
        "heartbeat": {"model": side},
        "compaction": {"model": side, "memoryFlush": {"model": side}},
    }
    settings = {"models": {"providers": {"rl": provider}}, "agents": {"defaults": defaults}}
    if not endpoint.small_prompt:
        return settings
    defaults |= {"skipBootstrap": True, "contextInjection": "never", "skills": []}
    return settings | {"tools": {"allow": ["read", "write"], "toolSearch": False}}


def _for_openai_sdk(endpoint: Endpoint) -> str:
    return f"""{_imports(endpoint)}from openai import OpenAI

client = OpenAI(base_url="{endpoint.url}/v1", api_key={_python_key(endpoint)})
reply = client.chat.completions.create(
    model="{MODEL}", max_tokens=256, messages=[{{"role": "user", "content": "Hello"}}]
)
print(reply.choices[0].message.content)"""


def _for_anthropic_sdk(endpoint: Endpoint) -> str:
    return f"""{_imports(endpoint)}from anthropic import Anthropic

client = Anthropic(base_url="{endpoint.url}", api_key={_python_key(endpoint)})
reply = client.messages.create(
    model="{MODEL}", max_tokens=256, messages=[{{"role": "user", "content": "Hello"}}]
)
print(reply.content[-1].text)"""


def _for_curl(endpoint: Endpoint) -> str:
    body = {"model": MODEL, "max_tokens": 256, "messages": [{"role": "user", "content": "Hello"}]}
    lines = [
        f"curl {shlex.quote(f'{endpoint.url}/v1/chat/completions')}",
        "-H 'Content-Type: application/json'",
    ]
    if endpoint.key_variable:
        lines.append(f'-H "Authorization: Bearer ${endpoint.key_variable}"')
    return " \\\n  ".join([*lines, f"-d '{json.dumps(body)}'"])


def _imports(endpoint: Endpoint) -> str:
    return "import os\n" if endpoint.key_variable else ""


def _python_key(endpoint: Endpoint) -> str:
    return f'os.environ["{endpoint.key_variable}"]' if endpoint.key_variable else '"none"'
