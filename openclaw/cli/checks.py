"""The checks of `doctor`: this machine, the models, and the servers that the user configured.

A check yields findings, or raises a `UserError` that says what to fix. Its function's name is shown in the
report. A server is checked by asking it to do its job once.
"""

import asyncio
import json
import os
import platform
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import numpy as np
from packaging.requirements import Requirement
from pydantic import SecretStr
from safetensors.numpy import save_file

from openclaw.cli.common import existing_store
from openclaw.cli.connect import OPENCLAW_PROMPT_TOKENS
from openclaw.cli.status import warnings_in
from openclaw.config import Config
from openclaw.config.hardware import shortfall
from openclaw.config.machine import GB, Machine
from openclaw.config.memory import Estimate, Shape
from openclaw.config.section import plain
from openclaw.engine.client import EngineClient, EngineError
from openclaw.engine.plan import context_window
from openclaw.engine.router.adapters import Folders, Weights
from openclaw.engine.vllm_install import SUPPORTED, find_build
from openclaw.errors import UserError
from openclaw.model.codec import Codec, TemplateError
from openclaw.model.embedding import Embedder
from openclaw.model.hub import is_multimodal, model_folder, model_shape
from openclaw.model.support import is_dense_llama
from openclaw.observe.status import status
from openclaw.records import Sampling
from openclaw.runtime.environment import quiet_environment, without_credentials
from openclaw.runtime.preparing import check_full_weights, check_model, check_port
from openclaw.runtime.stage_process import expand_home
from openclaw.runtime.stages import LOOP, stages_for
from openclaw.scoring.judges.factory import check_judge
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.files import full_disk
from openclaw.store.locks import Address
from openclaw.store.people import People
from openclaw.store.shards import CORRUPT_ALERT
from openclaw.text.commands import addressed_to

_SHOWN_PACKAGES = ("torch", "transformers", "peft", "verl", "prefect")
_PROBE_IDS = [100, 101, 102]


class Finding(NamedTuple):
    """One line of `doctor`'s report."""

    level: Literal["ok", "warn", "fail"]
    message: str


def run_checks(config: Config) -> Iterator[tuple[str, Finding]]:
    """Each finding, with the name of its check. A check that raises has failed, and the others still run."""
    this_machine = (hardware, packages, vllm, port, data_dir, storage, people)
    servers = (engine, judge, teacher, ray)
    for check in (*this_machine, model, embedder, *servers, prompts, memory, alerts):
        try:
            for finding in check(config):
                yield check.__name__, finding
        except (UserError, *STORE_ERRORS) as error:
            yield check.__name__, Finding("fail", str(error))


def hardware(config: Config) -> Iterator[Finding]:
    gpus = (machine := Machine.find()).gpus
    listed = (
        ", ".join(f"{gpu.name} ({gpu.memory_gb:.0f} GB, driver {gpu.driver})" for gpu in gpus)
        or "no NVIDIA GPU"
    )
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    yield Finding(
        "ok",
        f"{cores} cores, {machine.memory_gb:.0f} GB of memory, {listed}. "
        f"The model runs on {config.model.device} in {config.model.dtype}.",
    )
    if notice := shortfall(config, machine):
        yield Finding("warn", notice)
    if config.model.device == "cuda" and config.ray.address is None:
        if why := machine.using(config.named_gpus).why_no_cuda():
            raise UserError(f"model.device is cuda. {why} Or set model.device=cpu.")
        if _output_of(sys.executable, "import torch; print(torch.cuda.is_available())") != "True":
            raise UserError("PyTorch cannot use the GPU. Install a CUDA build of it that suits the driver.")
    for name in ("engine", "judge", "teacher") + (() if config.ray.address else ("train",)):
        if (highest := max(getattr(config, name).gpus, default=-1)) >= len(gpus):
            yield Finding(
                "fail",
                f"{name}.gpus names GPU {highest}, but there are {len(gpus)}, counted from 0. Change it.",
            )


def packages(config: Config) -> Iterator[Finding]:
    """Compares the installed versions with those that our package declares."""
    try:
        declared = [Requirement(line) for line in metadata.requires("openclaw-rl") or ()]
    except metadata.PackageNotFoundError:
        raise UserError("openclaw-rl is not installed in this environment. Run `make install`.") from None
    shown = [f"Python {platform.python_version()}"]
    for needed in declared:
        if needed.marker and not needed.marker.evaluate({"extra": ""}):
            continue
        version = _version(needed.name)
        if version is None or not needed.specifier.contains(version, prereleases=True):
            found = f"is at {version}" if version else "is missing"
            yield Finding(
                "fail", f"{needed.name} {found}. Run: pip install '{needed.name}{needed.specifier}'"
            )
        elif needed.name in _SHOWN_PACKAGES:
            shown.append(f"{needed.name} {version}")
    yield Finding("ok", ", ".join(shown) + ".")


def vllm(config: Config) -> Iterator[Finding]:
    if config.engine.kind != "vllm":
        yield Finding("ok", f"Not needed here: the engine is {config.engine.kind}.")
        return
    build, machine = find_build(config), Machine.find()
    if machine.lacks_for_triton and config.model.device == "cuda":
        raise UserError(str(machine.why_no_vllm()))
    found = f"vLLM {build.version}, in {build.python}."
    yield Finding("ok", found) if build.is_supported else Finding("warn", f"{found} We support {SUPPORTED}.")


def port(config: Config) -> Iterator[Finding]:
    store = existing_store(config)
    if store and (gateway := store.processes.find("gateway")):
        yield Finding("ok", f"This data_dir's gateway is running at {gateway.url}.")
    else:
        check_port(config.gateway)
        yield Finding("ok", f"{config.gateway.host}:{config.gateway.port} is free.")


def data_dir(config: Config) -> Iterator[Finding]:
    folder = config.data_dir
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"{nearest} is not a folder that you can write in. Set another data_dir.")
    free_gb = shutil.disk_usage(nearest).free / GB
    space = f"{folder}{'' if nearest == folder else ' (to be created)'} has {free_gb:.1f} GB free."
    if full := full_disk(folder):
        yield Finding("fail", full)
    elif free_gb < 5:
        yield Finding("fail" if free_gb < 0.5 else "warn", f"{space} Make room: each version takes space.")
    else:
        yield Finding("ok", space)
    if store := existing_store(config):
        if folder.stat().st_mode & 0o077:
            yield Finding(
                "warn", f"Other users can enter it, and it holds conversations. Run: chmod 700 {folder}"
            )
        store.check_model(config.model.name)


def storage(config: Config) -> Iterator[Finding]:
    """Reads every byte of the ledger, the shards and the versions."""
    if store := existing_store(config):
        yield from _stored(store)


def people(config: Config) -> Iterator[Finding]:
    """The same for each other person's store, and that the owner has a key."""
    if (store := existing_store(config)) is None:
        return
    everybody = People(store)
    others, gateway = everybody.all()[1:], store.processes.find("gateway")
    failures = [
        f"{folder} belongs to somebody whom the ledger does not list. Run `openclaw-rl recover`."
        for folder in everybody.unlisted()
    ]
    if others and not (gateway.key if gateway else config.gateway.api_key):
        failures.append(
            "With several people the owner needs a key. Set gateway.api_key or OPENCLAW_RL_API_KEY."
        )
    for person in others:
        if not (person.via or everybody.has_key(person)):
            yield Finding("warn", f"{person.name} has no key. Run `openclaw-rl people key {person.name}`.")
        try:
            problems = [each.message for each in _stored(everybody.store(person)) if each.level == "fail"]
        except (UserError, *STORE_ERRORS) as error:
            problems = [str(error)]
        failures += [f"{person.name}: {addressed_to(person.name, problem)}" for problem in problems]
    yield from (Finding("fail", failure) for failure in failures)
    if others and not failures:
        yield Finding("ok", f"Each other person's store is whole ({len(others)} checked).")


def _stored(store: Store) -> Iterator[Finding]:
    if not store.ledger.is_whole():
        raise UserError("The ledger is damaged. Put it back from a backup, or run `openclaw-rl recover`.")
    shards = store.shards.verify()
    store.shards.review_alert()
    versions = [version.name for version in store.versions.all() if version.kept]
    problems = [*map(store.versions.damage, versions), store.health.alerts().get(CORRUPT_ALERT)]
    yield from (Finding("fail", problem) for problem in problems if problem)
    if not any(problems):
        yield Finding(
            "ok", f"The ledger is whole, and so are {len(shards)} shards and {len(versions)} versions."
        )


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _output_of(python: str, script: str) -> str:
    """What a script prints, or nothing if it fails."""
    script = f"import sys; sys.path[:] = filter(None, sys.path); {script}"  # -P, before 3.11 too
    try:
        return subprocess.run(
            [python, "-c", script], capture_output=True, text=True, timeout=120, env=quiet_environment()
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def model(config: Config) -> Iterator[Finding]:
    codec = Codec.load(config.model)
    try:
        codec.encode_prompt([{"role": "user", "content": "Hello"}])
    except TemplateError as error:
        raise UserError(f"The chat template refuses a greeting ({error}). Set model.chat_template.") from None
    check_model(config, stages_for(config, LOOP))
    window = "" if config.engine.url else f", with a window of {context_window(config.model)} tokens"
    yield Finding("ok", f"{config.model.name}{window}.")
    if codec.supports_tools:
        yield Finding("ok", f"Its template calls tools in the {codec.tool_format} format.")
    else:
        yield Finding(
            "warn",
            "Its template has no tool calls, so a request's tools are left out. "
            "For an agent, set another model.name or a model.chat_template.",
        )


def embedder(config: Config) -> Iterator[Finding]:
    Embedder.load(config.lessons.embedder)
    yield Finding("ok", f"{config.lessons.embedder} matches lessons to requests.")


def prompts(config: Config) -> Iterator[Finding]:
    """Says whether OpenClaw's full prompt is short enough to train on."""
    if config.train.traits.learns_lessons:
        yield Finding("ok", "Lessons are learned from turns of any length.")
        return
    limit = f"Turns of up to {config.train.max_tokens} tokens are trained on (train.max_tokens)."
    if config.train.max_tokens <= OPENCLAW_PROMPT_TOKENS:
        limit += " OpenClaw's full prompt is longer: use the settings from `openclaw-rl connect`."
    yield Finding("ok", limit)


def alerts(config: Config) -> Iterator[Finding]:
    if store := existing_store(config):
        for sentence in warnings_in(status(store)).values():
            yield Finding("warn", sentence)


def memory(config: Config) -> Iterator[Finding]:
    """Compares the estimated memory of engine and trainer with what this machine has."""
    try:
        settings = model_shape(config.model.name)
        is_bfloat16 = "bfloat16" in (settings.get("dtype"), settings.get("torch_dtype"))
        estimate = Estimate(
            config, replace(Shape.read(settings), is_mapped=is_bfloat16 and is_dense_llama(settings))
        )
    except UserError as error:
        yield Finding("warn", str(error))
        return
    rooms = estimate.rooms(Machine.find())
    needs = ", ".join(f"{room.needed:.1f} of {room.available:.0f} GB of {room.where}" for room in rooms)
    parts = {"engine": estimate.engine, "trainer": estimate.trainer}
    detail = ", ".join(f"{whose} {part} {gb:.1f}" for whose in parts for part, gb in parts[whose].items())
    message = f"An estimate from the model's shape, at the longest lengths: {needs} ({detail})."
    if all(room.suffices for room in rooms):
        yield Finding("ok", message if detail else "Engine and trainer run elsewhere.")
    else:
        yield Finding(
            "warn", f"{message} Lower train.max_tokens or model.max_context, or set train.quantize=nf4."
        )
    if config.train.is_full:
        check_full_weights(config, existing_store(config))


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
    async with _client_for("engine", url, config.engine.api_key) as client:
        info = await client.info(config.model.name)
        if config.engine.sleep and await client.is_sleeping():  # a request would crash it
            return f"{shown} serves {info.model}. It is asleep, so nothing more was tried."
        await client.generate(info.model, _PROBE_IDS, Sampling(max_tokens=1))
        if config.train.is_full:
            return f"{shown} serves {info.model}, and {await _try_reloading(client, shown)}."
        people = People(Store(config.data_dir))
        # All people's folders lie in one, so any other person stands for the rest.
        paths = [await _try_adapter(config, client, shown, people.store(each)) for each in people.all()[:2]]
    return (
        f"{shown} serves {info.model} with a window of {info.max_context} tokens, "
        f"and loads adapters from {' and '.join(map(str, paths))}."
    )


async def _try_reloading(client: EngineClient, shown: str) -> str:
    """Only asks, since the replica may be serving."""
    try:
        return f"can reload its weights, which are now {await client.weights_label()!r}"
    except EngineError as error:
        raise UserError(
            f"{shown} cannot reload its weights: {error} vLLM needs version 0.32 and VLLM_SERVER_DEV_MODE=1."
        ) from None


async def _try_adapter(config: Config, client: EngineClient, shown: str, store: Store) -> PurePosixPath:
    """Load and unload an adapter from this store. Returns the folder in which the engine found it."""
    folders = Folders(config, config.data_dir)
    name = "versions" if store.is_owner else "people"
    seen_at = folders.engine_versions if store.is_owner else folders.engine_people
    with _empty_adapter(config, store) as folder:
        adapter = f"{folder.name}-test"  # a running router would unload one that is named as its folder
        try:
            await client.load_adapter(adapter, folders.on_engine(Weights(store.person_id, folder.name)))
        except EngineError as error:
            raise UserError(
                f"{shown} cannot load an adapter from {seen_at}: {error} Let it see "
                f"{config.data_dir / name}, and set engine.{name}_path to where it does. vLLM also needs "
                f"--enable-lora, --max-lora-rank {config.train.lora.rank} and "
                "VLLM_ALLOW_RUNTIME_LORA_UPDATING=True."
            ) from None
        await client.unload_adapter(adapter)
    return seen_at


async def _try_teacher(config: Config, url: str) -> str:
    async with _client_for("teacher", url, config.teacher.api_key) as client:
        name = config.teacher.model or (await client.info()).model
        await client.score(name, _PROBE_IDS, 1, config.teacher.top_k)
    return f"{without_credentials(url)} scores tokens with {name}, which must share our tokenizer."


@asynccontextmanager
async def _client_for(section: str, url: str, key: SecretStr | None) -> AsyncIterator[EngineClient]:
    """A client whose errors name the setting to fix, in that section of the config."""
    try:
        async with EngineClient(Address(url, plain(key)), read_timeout_s=120) as client:
            yield client
    except EngineError as error:
        fix = f"Set {section}.api_key." if error.status in (401, 403) else f"Start it, or fix {section}.url."
        raise UserError(f"{without_credentials(url)}: {error} {fix}") from None


@contextmanager
def _empty_adapter(config: Config, store: Store) -> Iterator[Path]:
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
    decoder = "model.language_model" if is_multimodal(config.model.name) else "model"
    module = f"base_model.model.{decoder}.layers.{layer}.self_attn.o_proj"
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
    folder = store.versions.folder(f"doctor-{secrets.token_hex(5)}")
    folder.mkdir()
    try:
        (folder / "adapter_config.json").write_text(json.dumps(settings))
        save_file(tensors, folder / "adapter_model.safetensors", {"format": "pt"})
        yield folder
    finally:
        shutil.rmtree(folder)
