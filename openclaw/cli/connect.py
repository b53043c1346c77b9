"""`connect`: settings that point each client at the gateway. They name the key's variable, never the key."""

import json
import re
import shlex
from dataclasses import asdict, replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from openclaw.cli.client_settings import CLIENTS, Endpoint, Setup
from openclaw.cli.common import (
    Arguments,
    JsonFlag,
    PersonOption,
    console,
    existing_store,
    print_json,
    require_clear_person,
    store_in,
)
from openclaw.errors import UserError
from openclaw.gateway.request import MODEL, SIDE_MODEL
from openclaw.records import Json

if TYPE_CHECKING:
    from openclaw.config import Config

OPENCLAW_PROMPT_TOKENS = 14_000
"""The length of OpenClaw's own prompt, with its default tools, skills and workspace files."""
PERSON_KEY_VARIABLE = "OPENCLAW_RL_PERSON_KEY"
"""Not the owner's variable, or a client that is started in the owner's shell would chat as the owner."""

_CONVERSATION_TOKENS = 2_000
_BY_DEFAULT = {"openclaw": "OpenClaw", "openai": "OpenAI SDK", "anthropic": "Anthropic SDK", "curl": "curl"}
"""The clients that `connect` shows when it is given no name, with their titles."""
_NAMES = {name.replace("-", ""): name for name in [*_BY_DEFAULT, *CLIENTS]} | {"claude": "claude-code"}


def connect(arguments: Arguments = None, person: PersonOption = None, as_json: JsonFlag = False) -> None:
    """Print the settings that point a client at this gateway: `connect codex`.

    The names are codex, claude-code, opencode, aider, hermes, cline, open-webui and librechat. Without one,
    it shows openclaw, openai, anthropic and curl.
    """
    from openclaw.config import load_config

    names = {argument: _NAMES.get(re.sub("[-_ ]", "", argument.lower())) for argument in arguments or []}
    named = {name for name in names.values() if name}
    if len(named) > 1:
        raise UserError(f"Name one client, not {' and '.join(sorted(named))}.")
    name, settings = next(iter(named), None), [each for each in arguments or [] if not names[each]]
    try:
        config = load_config(settings)
    except UserError as error:
        if name or all("=" in each for each in settings):
            raise
        raise UserError(f"{error} Clients: {', '.join([*_BY_DEFAULT, *CLIENTS])}.") from error
    require_clear_person(config, person)
    endpoint, whose = _find_endpoint(config), "the gateway's key"
    if person is not None and (holder := _key_holder(config, person)):
        endpoint, whose = replace(endpoint, key_variable=PERSON_KEY_VARIABLE), f"the key of {holder}"
    document: Json
    if name in CLIENTS:
        document = {"client": name, **asdict(CLIENTS[name](endpoint))}
    else:
        document = {
            "small_prompt": endpoint.small_prompt,
            "openclaw": _for_openclaw(endpoint),
            "openai": _for_openai_sdk(endpoint),
            "anthropic": _for_anthropic_sdk(endpoint),
            "curl": _for_curl(endpoint),
        }
    if as_json:
        common = {
            "url": endpoint.v1,
            "model": MODEL,
            "side_model": SIDE_MODEL,
            "context_window": endpoint.context_window,
            "key_variable": endpoint.key_variable,
        }
        print_json(common | document)
        return
    if name in CLIENTS:
        _show_setup(CLIENTS[name](endpoint))
    else:
        for each in [name] if name else _BY_DEFAULT:
            _section(_BY_DEFAULT[each], _advised(document) if each == "openclaw" else document[each])
    if endpoint.key_variable:
        _comment(f"Set {endpoint.key_variable} to {whose} wherever the client runs.")
    if name is None:
        _comment(f"For another client, give its name: {', '.join(CLIENTS)}.")


def _key_holder(config: "Config", name: str) -> str | None:
    """The person's name as it is stored, or None for the owner."""
    from openclaw.store.people import OWNER, People

    person = People(store_in(config.data_dir)).get(name)
    if person.via:
        raise UserError(
            f"{person.name} has no key: their front end speaks for them. "
            f"For its settings, give --person {person.name.partition('/')[0]}."
        )
    return None if person == OWNER else person.name


def _advised(document: Json) -> str:
    advice = "Merge this into ~/.openclaw/openclaw.json, or pipe it to `openclaw config patch --stdin`."
    if document["small_prompt"]:
        advice += (
            "\nIt also leaves out skills, workspace files and all but the file tools: OpenClaw's full prompt"
            "\nis about 14,000 tokens, too long for this hardware, this window or train.max_tokens."
        )
    return f"{advice}\n\n{json.dumps(document['openclaw'], indent=2)}"


def _show_setup(setup: Setup) -> None:
    for path, content in setup.files.items():
        _section(f"Put this in {path}", content)
    if setup.form:
        _section("In its settings", "\n".join(f"{label}: {value}" for label, value in setup.form.items()))
    exports = [f'export {name}="{value}"' for name, value in setup.environment.items()]
    if setup.command:
        _section("Run", "\n".join([*exports, setup.command]))
    for note in setup.notes:
        _comment(note)


def _comment(text: str) -> None:
    console.print(f"# {text}", markup=False)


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
    usable = window if config.train.traits.learns_lessons else min(window, config.train.max_tokens)
    full_prompt_fits = usable >= OPENCLAW_PROMPT_TOKENS + _CONVERSATION_TOKENS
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


def _for_openclaw(endpoint: Endpoint) -> Json:
    limits = {
        "contextWindow": endpoint.context_window,
        "maxTokens": min(1024 if endpoint.small_prompt else 8192, endpoint.context_window // 4),
    }
    provider = {
        "baseUrl": endpoint.v1,
        "apiKey": endpoint.key(),
        "api": "openai-completions",
        "models": [
            {"id": model, "name": model, **limits, "compat": {"sendSessionAffinityHeaders": True}}
            for model in (MODEL, SIDE_MODEL)
        ],
    }
    side = f"rl/{SIDE_MODEL}"
    defaults: Json = {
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
