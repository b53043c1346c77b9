"""The settings that point each well-known client at the gateway."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from openclaw.gateway.request import MODEL, SIDE_MODEL
from openclaw.records import Json

HERMES_MIN_WINDOW = 64_000

_HERMES_FILE = "~/.hermes/config.yaml"
_IN_A_CONTAINER = (
    "In a container, 127.0.0.1 is not this machine: start the gateway with gateway.host=0.0.0.0 and a key, "
    "and put host.docker.internal in the URL."
)


@dataclass(frozen=True)
class Endpoint:
    """What a client must know about the gateway."""

    url: str
    """Without `/v1`."""
    key_variable: str | None
    context_window: int
    small_prompt: bool
    """Cut OpenClaw's own prompt from about 14,000 tokens to about 2,000."""

    @property
    def v1(self) -> str:
        return f"{self.url}/v1"

    @property
    def max_output(self) -> int:
        """Agents keep this much of the window free, and their own prompts take much of the rest."""
        return min(8192, self.context_window // 16)

    def key(self, spelling: str = "${NAME}") -> str:
        """The key's variable as a client spells it, or a dummy, since most clients insist on a key."""
        return spelling.replace("NAME", self.key_variable) if self.key_variable else "none"


@dataclass(frozen=True)
class Setup:
    """All that one client needs."""

    files: dict[str, str] = field(default_factory=dict)
    """By path. Each works as a whole file, or merged into one that exists."""
    environment: dict[str, str] = field(default_factory=dict)
    """Values are for a shell's double quotes."""
    form: dict[str, str] = field(default_factory=dict)
    """What to type into the client's settings page."""
    command: str | None = None
    notes: tuple[str, ...] = ()


def _codex(endpoint: Endpoint) -> Setup:
    lines = [
        f'model = "{MODEL}"',
        f'model_provider = "{MODEL}"',
        f"model_context_window = {endpoint.context_window}",
        f"model_auto_compact_token_limit = {endpoint.context_window * 3 // 4}",
        "",
        f"[model_providers.{MODEL}]",
        'name = "OpenClaw-RL"',
        f'base_url = "{endpoint.v1}"',
        'wire_api = "responses"',
    ]
    if endpoint.key_variable:
        lines.append(f'env_key = "{endpoint.key_variable}"')
    return Setup(
        files={"~/.codex/config.toml": "\n".join(lines)},
        command="codex",
        notes=("In a file that exists, the first four lines must come before any [table].",),
    )


def _claude_code(endpoint: Endpoint) -> Setup:
    environment = {
        "ANTHROPIC_BASE_URL": endpoint.url,
        "ANTHROPIC_AUTH_TOKEN": endpoint.key(),
        "ANTHROPIC_MODEL": MODEL,
        "ANTHROPIC_DEFAULT_OPUS_MODEL": MODEL,
        "ANTHROPIC_DEFAULT_SONNET_MODEL": MODEL,
        "ANTHROPIC_DEFAULT_HAIKU_MODEL": SIDE_MODEL,
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(endpoint.context_window),
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(endpoint.max_output),
    }
    note = f"Claude Code's own prompt takes about 13,000 of the window's {endpoint.context_window:,} tokens."
    return Setup(environment=environment, command="claude", notes=(note,))


def _opencode(endpoint: Endpoint) -> Setup:
    limit = {"context": endpoint.context_window, "output": endpoint.max_output}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "name": "OpenClaw-RL",
        "options": {"baseURL": endpoint.v1, "apiKey": endpoint.key("{env:NAME}")},
        "models": {model: {"name": model, "limit": limit} for model in (MODEL, SIDE_MODEL)},
    }
    settings = {
        "provider": {"rl": provider},
        "model": f"rl/{MODEL}",
        "small_model": f"rl/{SIDE_MODEL}",
        "agent": {"compaction": {"model": f"rl/{SIDE_MODEL}"}},
    }
    return Setup(
        files={"~/.config/opencode/opencode.json": json.dumps(settings, indent=2)}, command="opencode"
    )


def _aider(endpoint: Endpoint) -> Setup:
    facts = {
        "max_input_tokens": endpoint.context_window - endpoint.max_output,
        "max_output_tokens": endpoint.max_output,
        "input_cost_per_token": 0,
        "output_cost_per_token": 0,
        "litellm_provider": "openai",
        "mode": "chat",
    }
    metadata = {f"openai/{model}": facts for model in (MODEL, SIDE_MODEL)}
    return Setup(
        files={"~/.aider.model.metadata.json": json.dumps(metadata, indent=2)},
        environment={"AIDER_OPENAI_API_BASE": endpoint.v1, "AIDER_OPENAI_API_KEY": endpoint.key()},
        command=f"aider --model openai/{MODEL} --weak-model openai/{SIDE_MODEL}",
    )


def _hermes(endpoint: Endpoint) -> Setup:
    window = {"context_length": max(endpoint.context_window, HERMES_MIN_WINDOW)}
    server = {"provider": "custom", "base_url": endpoint.v1, "api_key": endpoint.key()}
    side = {"model": SIDE_MODEL, **server}
    settings: Json = {
        "model": {"default": MODEL, **server, **window},
        "auxiliary": {"compression": side | window, "title_generation": side},
    }
    if endpoint.context_window >= HERMES_MIN_WINDOW:
        return Setup(files={_HERMES_FILE: _yaml(settings)}, command="hermes")
    # By default it keeps its first three and last eight messages, which alone may overflow a small window.
    settings["compression"] = {"protect_first_n": 0, "protect_last_n": 3}
    note = (
        f"Hermes needs a window of {HERMES_MIN_WINDOW:,} tokens to start, so context_length says that, "
        f"though the model has {endpoint.context_window:,}. When a chat outgrows the true window, the "
        "gateway's error names it, and Hermes compacts."
    )
    return Setup(files={_HERMES_FILE: _yaml(settings)}, command="hermes", notes=(note,))


def _cline(endpoint: Endpoint) -> Setup:
    form = {
        "API Provider": "OpenAI Compatible",
        "Base URL": endpoint.v1,
        "API Key": endpoint.key("the value of NAME"),
        "Model ID": MODEL,
        "Context Window Size": str(endpoint.context_window),
        "Max Output Tokens": str(endpoint.max_output),
        "Supports Images": "off",
    }
    return Setup(form=form, notes=("The last three are under Model Configuration.",))


def _open_webui(endpoint: Endpoint) -> Setup:
    environment = {
        "OPENAI_API_BASE_URL": endpoint.v1,
        "OPENAI_API_KEY": endpoint.key(),
        "DEFAULT_MODELS": MODEL,
        "TASK_MODEL_EXTERNAL": SIDE_MODEL,
        "ENABLE_FORWARD_USER_INFO_HEADERS": "true",
    }
    stored = (
        "Open WebUI reads the connection and the external task model only until it has saved its own. After "
        "that, set them in its Admin Settings."
    )
    naming = (
        "It names each user in the header X-OpenWebUI-User-Id. Keep ENABLE_FORWARD_USER_INFO_HEADERS on: "
        "without it, one user could name another."
    )
    notes = (stored, _for_many_users("open-webui"), naming, _IN_A_CONTAINER)
    return Setup(environment=environment, command="open-webui serve", notes=notes)


def _librechat(endpoint: Endpoint) -> Setup:
    custom = {
        "name": "OpenClaw-RL",
        "baseURL": endpoint.v1,
        "apiKey": endpoint.key(),
        "models": {"default": [MODEL], "fetch": False},
        "titleConvo": True,
        "titleModel": SIDE_MODEL,
        "tokenConfig": {MODEL: {"prompt": 0, "completion": 0, "context": endpoint.context_window}},
    }
    settings = {"version": "1.3.0", "endpoints": {"custom": [custom]}}
    naming = "It names each user in the field `user`, so do not list that under dropParams."
    notes = (_for_many_users("librechat"), naming, _IN_A_CONTAINER)
    return Setup(files={"librechat.yaml": _yaml(settings)}, notes=notes)


def _for_many_users(name: str) -> str:
    return (
        "With a person's key, all its users share that person's chats and model. To give each their own, "
        f"use the key from `openclaw-rl people add {name} --front-end`."
    )


def _yaml(settings: Json) -> str:
    import yaml

    return yaml.safe_dump(settings, sort_keys=False).rstrip()


CLIENTS: dict[str, Callable[[Endpoint], Setup]] = {
    "codex": _codex,
    "claude-code": _claude_code,
    "opencode": _opencode,
    "aider": _aider,
    "hermes": _hermes,
    "cline": _cline,
    "open-webui": _open_webui,
    "librechat": _librechat,
}
