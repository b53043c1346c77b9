"""Checks of the servers that the user configured. Each is really asked to do its job once."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import PurePosixPath

from pydantic import SecretStr

from openclaw.cli.checks import Finding
from openclaw.cli.checks.empty_adapter import empty_adapter
from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.config.section import plain
from openclaw.engine.client import EngineClient, EngineError
from openclaw.errors import UserError
from openclaw.hub import model_folder
from openclaw.records import Sampling
from openclaw.scoring.judges.factory import check_judge
from openclaw.stage import expand_home
from openclaw.store.runtime import Address
from openclaw.supervisor.urls import without_credentials

_PROBE_IDS = [100, 101, 102]


def engine(config: Config) -> Iterator[Finding]:
    if not config.engine.url:
        yield Finding("ok", f"The {config.engine.kind} engine is launched for you.")
    for url in config.engine.url:
        try:
            yield Finding("ok", asyncio.run(_try_engine(config, url)))
        except UserError as error:
            yield Finding("fail", str(error))


def judge(config: Config) -> Iterator[Finding]:
    if config.judge.launch and config.judge.model:
        model_folder(expand_home(config.judge.model), weights=False)
    yield Finding("ok", asyncio.run(check_judge(config)))


def teacher(config: Config) -> Iterator[Finding]:
    if config.teacher.url:
        yield Finding("ok", asyncio.run(_try_teacher(config, config.teacher.url)))
    elif name := config.teacher.model:
        theirs = config.model.model_copy(update={"name": expand_home(name)})
        if Codec.load(theirs).fingerprint != Codec.load(config.model).fingerprint:
            raise UserError(
                f"{name} has another tokenizer than {config.model.name}. Set another teacher.model."
            )
        yield Finding("ok", f"{name} is launched for you, and shares the model's tokenizer.")
    else:
        yield Finding("ok", "The frozen base model teaches.")


def ray(config: Config) -> Iterator[Finding]:
    if not (address := config.ray.address):
        return
    if config.train.backend != "verl":
        yield Finding("warn", "ray.address has no effect until you set train.backend=verl.")
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise UserError(
            f"Cannot reach {address} ({error}). Start the cluster's head, or fix or unset ray.address."
        ) from None
    yield Finding("ok", f"{address} accepts connections.")


async def _try_engine(config: Config, url: str) -> str:
    shown = without_credentials(url)
    async with _asking("engine", url, config.engine.api_key) as client:
        info = await client.info(config.model.name)
        if config.engine.sleep and await client.is_sleeping():  # a request would crash it
            return f"{shown} serves {info.model}. It is asleep, so nothing more was tried."
        await client.generate(info.model, _PROBE_IDS, Sampling(max_tokens=1))
        with empty_adapter(config) as folder:
            versions = PurePosixPath(config.engine.versions_path or folder.parent)
            try:
                await client.load_adapter(folder.name, versions / folder.name)
            except EngineError as error:
                raise UserError(
                    f"{shown} cannot load an adapter from {versions}: {error} Let it see {folder.parent}, "
                    "and set engine.versions_path to where it does. vLLM also needs --enable-lora, "
                    f"--max-lora-rank {config.train.lora.rank} and VLLM_ALLOW_RUNTIME_LORA_UPDATING=True."
                ) from None
            await client.unload_adapter(folder.name)
    return (
        f"{shown} serves {info.model} with a window of {info.max_context} tokens, "
        f"and loads adapters from {versions}."
    )


async def _try_teacher(config: Config, url: str) -> str:
    async with _asking("teacher", url, config.teacher.api_key) as client:
        name = config.teacher.model or (await client.info()).model
        await client.score(name, _PROBE_IDS, 1, config.teacher.top_k)
    return f"{without_credentials(url)} scores tokens with {name}, which must share our tokenizer."


@asynccontextmanager
async def _asking(section: str, url: str, key: SecretStr | None) -> AsyncIterator[EngineClient]:
    try:
        async with EngineClient(Address(url, plain(key)), read_timeout_s=120) as client:
            yield client
    except EngineError as error:
        fix = f"Set {section}.api_key." if error.status in (401, 403) else f"Start it, or fix {section}.url."
        raise UserError(f"{without_credentials(url)}: {error} {fix}") from None
