"""What a client will find: read from the running gateway if there is one, otherwise from the settings."""

import asyncio
from urllib.parse import urlsplit

from openclaw.cli.connect import Endpoint
from openclaw.config import Config
from openclaw.config.loading import KEY_VARIABLES
from openclaw.config.section import plain
from openclaw.engine.plan import context_window
from openclaw.errors import UserError
from openclaw.runtime.stages import local_url
from openclaw.store import Store
from openclaw.store.locks import Address

OPENCLAW_PROMPT_TOKENS = 14_000
_ROOM_TO_TALK = 2_000


def existing_store(config: Config) -> Store | None:
    """For commands that only look, and so must not create a `data_dir`."""
    return Store(config.data_dir) if Store.exists(config.data_dir) else None


def find_endpoint(config: Config) -> Endpoint:
    store = existing_store(config)
    if store and (gateway := store.runtime.find("gateway")):
        parts = urlsplit(gateway.url)
        url = local_url(parts.hostname or config.gateway.host, parts.port or config.gateway.port)
        has_key, window = gateway.key is not None, store.health.note("max_context")
    else:
        url = local_url(config.gateway.host, config.gateway.port)
        has_key, window = config.gateway.api_key is not None, None
    if window is None:
        window = asyncio.run(_external_window(config)) if config.engine.url else context_window(config.model)
    full_prompt_fits = min(window, config.train.max_tokens) >= OPENCLAW_PROMPT_TOKENS + _ROOM_TO_TALK
    return Endpoint(
        url=url,
        key_variable=KEY_VARIABLES["gateway.api_key"] if has_key else None,
        context_window=window,
        small_prompt=config.model.device != "cuda" or not full_prompt_fits,
    )


async def _external_window(config: Config) -> int:
    from openclaw.engine.client import EngineClient, EngineError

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
