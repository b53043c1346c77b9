"""Checks of the servers that the user configured. Each is really asked to do its job once."""

import asyncio
import json
import secrets
import shutil
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
from pydantic import SecretStr
from safetensors.numpy import save_file

from openclaw.cli.checks import Finding
from openclaw.config import Config
from openclaw.config.section import plain
from openclaw.engine.client import EngineClient, EngineError
from openclaw.errors import UserError
from openclaw.model.codec import Codec
from openclaw.model.hub import model_folder, model_shape
from openclaw.records import Sampling
from openclaw.runtime.environment import without_credentials
from openclaw.runtime.stage_process import expand_home
from openclaw.scoring.judges.factory import check_judge
from openclaw.store import Store
from openclaw.store.locks import Address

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


@contextmanager
def empty_adapter(config: Config) -> Iterator[Path]:
    """A folder under `versions/` with zeros of our rank for one attention layer's output projection."""
    shape = model_shape(config.model.name)
    try:
        width, heads, rank = shape["hidden_size"], shape["num_attention_heads"], config.train.lora.rank
    except KeyError as error:
        raise UserError(f"Cannot try an adapter: the config.json of model.name has no {error}.") from None
    kinds = shape.get("layer_types") or ["attention"]
    layer = next(
        (n for n, kind in enumerate(kinds) if kind.endswith("attention") and "linear" not in kind), 0
    )
    module = f"base_model.model.model.layers.{layer}.self_attn.o_proj"
    tensors = {
        f"{module}.lora_A.weight": np.zeros((rank, heads * (shape.get("head_dim") or width // heads)), "f4"),
        f"{module}.lora_B.weight": np.zeros((width, rank), "f4"),
    }
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": rank,
        "lora_alpha": config.train.lora.alpha,
        "target_modules": ["o_proj"],
        "layers_to_transform": [layer],
        "bias": "none",
    }
    folder = Store(config.data_dir).versions.folder(f"doctor-{secrets.token_hex(5)}")
    folder.mkdir()
    try:
        (folder / "adapter_config.json").write_text(json.dumps(settings))
        save_file(tensors, folder / "adapter_model.safetensors", {"format": "pt"})
        yield folder
    finally:
        shutil.rmtree(folder)
