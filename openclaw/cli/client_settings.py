"""Settings that point each client at a gateway. They name the key's variable, and never hold the key."""

import json
import shlex
from dataclasses import dataclass
from typing import Any

from openclaw.gateway.exchange import MODEL, SIDE_MODEL


@dataclass(frozen=True)
class Endpoint:
    url: str
    """Without `/v1`."""
    key_variable: str | None
    context_window: int
    small_prompt: bool
    """Cut OpenClaw's own prompt from about 14,000 tokens to about 2,000."""


def for_openclaw(endpoint: Endpoint) -> dict[str, Any]:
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


def for_openai_sdk(endpoint: Endpoint) -> str:
    return f"""{_imports(endpoint)}from openai import OpenAI

client = OpenAI(base_url="{endpoint.url}/v1", api_key={_python_key(endpoint)})
reply = client.chat.completions.create(
    model="{MODEL}", max_tokens=256, messages=[{{"role": "user", "content": "Hello"}}]
)
print(reply.choices[0].message.content)"""


def for_anthropic_sdk(endpoint: Endpoint) -> str:
    return f"""{_imports(endpoint)}from anthropic import Anthropic

client = Anthropic(base_url="{endpoint.url}", api_key={_python_key(endpoint)})
reply = client.messages.create(
    model="{MODEL}", max_tokens=256, messages=[{{"role": "user", "content": "Hello"}}]
)
print(reply.content[-1].text)"""


def for_curl(endpoint: Endpoint) -> str:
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
