"""Run vLLM as a child process. It is never imported, so it can be installed in a separate environment."""

import asyncio
import os
import re
import secrets
import shutil
import signal
import sys
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from safetensors import safe_open

from openclaw.config import Config
from openclaw.config.machine import Machine
from openclaw.engine.client import UNIX
from openclaw.engine.http_server import LOOPBACK
from openclaw.engine.plan import Plan, context_window, visible_gpus
from openclaw.engine.router.adapters import ADAPTERS_A_PERSON
from openclaw.engine.vllm_install import Build
from openclaw.model.hub import is_multimodal
from openclaw.store.locks import Address

_CPU_WORKER = Path(__file__).with_name("vllm_cpu_worker.py")
_CONTEXT_GB = 0.6
"""What CUDA takes of a card before vLLM looks at it."""
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""The values that `--max-lora-rank` takes."""
_SLOTS_FOR_SEVERAL = 8
"""How many adapters share a batch. vLLM sets GPU memory aside for each, whether or not it is used."""
_STOP_S = 5
_DIE_WITH_PARENT = (
    'exec 3<&0; (read _ <&3; rm -rf "$0"; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
)
"""A shell wrapper for the command `$@`. When its stdin closes, as it does even if we get SIGKILL, it removes
the folder `$0` and kills its process group."""
_ERROR_LINE = re.compile(r"\b(\w*(?:Error|Exception)|error): .*|No module named .*")
_WRAPPER_ERRORS = ("Engine core initialization failed", "WorkerProc initialization failed")
"""Errors that only repeat that a worker failed. The cause is earlier in the log."""


class VllmExited(Exception):
    """The vLLM process ended. The message is the last error in its log."""


def private_address() -> Address:
    """A new Unix socket address, in an owner-only folder that `run_vllm` creates and removes.

    A TCP port would be open to other users: vLLM does not check its API key on the routes that put it to
    sleep or call into its workers.
    """
    folder = f"/tmp/openclaw-vllm-{secrets.token_hex(8)}"  # a socket's path must be short
    return Address(f"{UNIX}{folder}/http", secrets.token_urlsafe())


def _socket_of(address: Address) -> Path:
    return Path(address.url.removeprefix(UNIX))


def arguments(config: Config, plan: Plan, folder: Path, address: Address) -> list[str]:
    """The arguments of `vllm serve`."""
    options = {
        "served-model-name": plan.model.name,
        "uds": _socket_of(address),
        "dtype": plan.model.dtype,
        "max-model-len": context_window(plan.model),
        "max-logprobs": max(20, config.teacher.top_k),
        "max-num-batched-tokens": 2048,  # scoring a prompt holds the logits of this many positions
        "generation-config": "vllm",
        "structured-outputs-config.backend": "guidance",  # the one that the gateway checks schemas with
    }
    flags = ["enable-prefix-caching", "enable-prompt-tokens-details", "no-enable-log-requests"]
    flags.append("disable-uvicorn-access-log")
    if plan.model.device == "cuda":
        options["gpu-memory-utilization"] = _share_of_gpu(config, plan)
        options["tensor-parallel-size"] = len(plan.gpus) or 1
    else:
        flags.append("enforce-eager")
        if plan.serves_policy and config.train.is_full:
            options["worker-cls"] = f"{_CPU_WORKER.stem}.Worker"
    if is_multimodal(plan.model.name):
        flags.append("language-model-only")
    if (folder / "params.json").exists():  # or it reads Mistral's own format, whose layers have other names
        options |= {"config-format": "hf", "load-format": "safetensors"}
    if plan.serves_policy and config.engine.sleep is True:
        flags.append("enable-sleep-mode")
    if has_adapters := plan.serves_policy and not config.train.is_full:
        options["max-lora-rank"] = next(rank for rank in _LORA_RANKS if rank >= config.train.lora.rank)
        slots = _SLOTS_FOR_SEVERAL if plan.several_people else ADAPTERS_A_PERSON
        options["max-loras"] = min(config.engine.max_adapters, slots)
        if plan.several_people:  # vLLM keeps an unloaded adapter in main memory until it needs the room
            options["max-cpu-loras"] = _most_adapters(config)
        flags.append("enable-lora")
    ours = [
        str(folder),
        *(f"--{name}={value}" for name, value in options.items()),
        *(f"--{flag}" for flag in flags),
    ]
    if has_adapters and plan.model.device == "cpu" and (projections := _projections(folder)):
        # With LoRA on its output head, vLLM's CPU build dies of scoring a prompt beside another request.
        ours += ["--lora-target-modules", *projections]
    return [*ours, *config.engine.args] if plan.serves_policy else ours


def _share_of_gpu(config: Config, plan: Plan) -> float:
    """No more than is free, as beside a desktop, or vLLM would refuse to start."""
    is_halved = plan.serves_policy and config.train.is_full and not config.engine.spare_gpus
    cards = Machine.find().using(plan.gpus).gpus
    free = (round(1 - (card.used_gb + _CONTEXT_GB) / card.memory_gb, 3) for card in cards)
    return min([config.engine.gpu_memory / (2 if is_halved else 1), *(share for share in free if share > 0)])


def _most_adapters(config: Config) -> int:
    """vLLM refuses to start with room for fewer than a `--max-loras` in `engine.args` asks for."""
    asked = re.findall(r"--max[-_]loras[= ](\d+)", " ".join(config.engine.args))
    return max([config.engine.max_adapters, *map(int, asked)])


def _projections(folder: Path) -> list[str]:
    """The names of the linear modules in the model's layers, such as `q_proj`, read from its weights."""
    names = set()
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "numpy") as file:
            inside = (key for key in file.keys() if fnmatch(key, "*.layers.*.weight"))  # noqa: SIM118
            names |= {key.split(".")[-2] for key in inside if len(file.get_slice(key).get_shape()) == 2}
    return sorted(names)


def environment(config: Config, plan: Plan, build: Build, address: Address) -> dict[str, str]:
    """The environment of vLLM's server: the user's variables override `defaults`, but not `ours`."""
    defaults = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    defaults["VLLM_USE_FLASHINFER_SAMPLER"] = "0"  # it is compiled at the start, by CUDA's toolkit
    if plan.model.device == "cpu":
        defaults["VLLM_CPU_KVCACHE_SPACE"] = "2"  # in GiB; unset, it takes most of the machine's memory
    ours = {
        "VLLM_API_KEY": address.key or "",
        "VLLM_ALLOW_RUNTIME_LORA_UPDATING": str(int(plan.serves_policy)),
        "VLLM_SERVER_DEV_MODE": str(
            int(plan.serves_policy and (config.engine.sleep is True or config.train.is_full))
        ),
        "VLLM_HOST_IP": LOOPBACK,
        "VLLM_RPC_BASE_PATH": str(_socket_of(address).parent),  # for the sockets between its processes
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        # It runs tools that were installed beside it, such as ninja.
        "PATH": os.pathsep.join([str(Path(build.python).parent), *os.get_exec_path()]),
    }
    return defaults | dict(os.environ) | visible_gpus(plan.gpus) | ours


async def run_vllm(config: Config, plan: Plan, build: Build, folder: Path, address: Address) -> None:
    """Run vLLM until cancelled, or raise `VllmExited`. Either way, none of its processes remains."""
    private = _socket_of(address).parent
    private.mkdir(mode=0o700)
    try:
        shutil.copy(_CPU_WORKER, private)
        if build.name != "vllm":
            _name_it_vllm(build, private)
        await _run(config, plan, build, folder, address)
    finally:
        shutil.rmtree(private, ignore_errors=True)


def _name_it_vllm(build: Build, folder: Path) -> None:
    """The command looks up the version of the package `vllm`, and reads from `vllm-cpu` its platform too."""
    (metadata := folder / "vllm.dist-info").mkdir()
    version = f"{build.version}+{build.name.removeprefix('vllm').strip('-_')}"
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: vllm\nVersion: {version}\n")


async def _run(config: Config, plan: Plan, build: Build, folder: Path, address: Address) -> None:
    wrapper = ["/bin/sh", "-c", _DIE_WITH_PARENT, str(_socket_of(address).parent)]
    command = [build.python, "-m", "vllm.entrypoints.cli.main", "serve"]  # the command `vllm serve`
    process = await asyncio.create_subprocess_exec(
        *wrapper,
        *command,
        *arguments(config, plan, folder, address),
        env=environment(config, plan, build, address),
        cwd=_socket_of(address).parent,  # so that no file of the user's shadows a module
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdin is not None and process.stdout is not None
    copying = asyncio.create_task(_copy_log(process.stdout))
    try:
        await _wait_for_exit(process)
    finally:
        try:
            with suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(_wait_for_exit(process), _STOP_S)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.stdin.close()
        _, cause = await asyncio.gather(process.wait(), copying)
    raise VllmExited(cause or f"it exited with status {process.returncode}")


async def _wait_for_exit(process: asyncio.subprocess.Process) -> None:
    """Unlike `process.wait`, this does not wait for pipes that a surviving worker keeps open."""
    while process.returncode is None:
        await asyncio.sleep(0.1)


async def _copy_log(output: asyncio.StreamReader) -> str | None:
    """Copy vLLM's output to our stderr, and return the last error in it."""
    cause, rest = None, b""
    while data := await output.read(1 << 16):
        with suppress(OSError):  # a full disk must not stop the engine
            os.write(2, data)
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            found = _ERROR_LINE.search(line.decode(errors="replace"))
            if found and not any(wrapper in found[0] for wrapper in _WRAPPER_ERRORS):
                cause = found[0][:500]
    return cause
