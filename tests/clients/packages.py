"""The real clients at their tested versions, installed into the tests' cache on first use."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.engines import cached_python
from tests.support.models import CACHE

OLDEST_NODE = (24, 16)
LLAMA_CPP = 8646
"""A build whose package has `convert_hf_to_gguf.py`. That of 9222 lacks it."""
FROM_NPM = {
    "openclaw": ["openclaw@2026.9.6"],
    "codex": ["@openai/codex@0.177.3"],
    "claude-code": ["@anthropic-ai/claude-code@2.1.358"],
    "opencode": ["opencode-ai@1.19.5"],
    "ai-sdk": ["ai@7.1.5", "@ai-sdk/openai@4.0.133", "@ai-sdk/anthropic@4.0.119", "zod@4"],
}
FROM_PYPI = {
    "aider": ["aider-chat==0.86.2"],
    "hermes": ["hermes-agent==0.19.0"],
    "langchain": ["langchain-openai==1.8.11", "langchain-anthropic==1.9.3"],
    "pydantic-ai": ["pydantic-ai-slim[openai,anthropic]==2.85.0"],
}


def installed(name) -> Path:
    """The folder of the client's programs."""
    if name in FROM_PYPI:
        first = FROM_PYPI[name][0].replace("[openai,anthropic]", "")
        return cached_python(first, ["install", "--no-compile", *FROM_PYPI[name]]).parent
    prefix = CACHE / FROM_NPM[name][0].removeprefix("@").replace("/", "-").replace("@", "-")
    path = os.pathsep.join([str(node_folder()), os.environ["PATH"]])
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "ready").exists():
            quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
            environment = os.environ | {"PATH": path, "DO_NOT_TRACK": "1"}
            subprocess.run(
                ["npm", "install", "--prefix", prefix, *quiet, *FROM_NPM[name]], env=environment, check=True
            )
            (prefix / "ready").touch()
    return prefix / "node_modules" / ".bin"


def node_folder() -> Path:
    own = CACHE / "node"
    with FileLock(f"{own}.lock"):
        for node in filter(None, [shutil.which("node"), shutil.which("node", path=own / "bin")]):
            version = subprocess.check_output([node, "--version"], text=True)
            if tuple(map(int, version.lstrip("v").split(".")[:2])) >= OLDEST_NODE:
                return Path(node).parent
        _from_conda_forge(own, "nodejs>=24.16,<25", "The clients need Node 24.16 or newer")
    return own / "bin"


def llama_cpp() -> tuple[Path, Path]:
    """The folder of llama.cpp's programs, and that of the modules which its converter needs beside ours."""
    prefix = CACHE / f"llama.cpp-{LLAMA_CPP}"
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "ready").exists():
            _from_conda_forge(prefix, f"llama.cpp={LLAMA_CPP}=cpu*", "This test needs llama.cpp")
            install = ["install", "--quiet", "--no-deps", "--target", prefix / "modules"]
            subprocess.run(
                [sys.executable, "-m", "pip", *install, "gguf==0.19.0", "sentencepiece"], check=True
            )
            (prefix / "ready").touch()
    return prefix / "bin", prefix / "modules"


def _from_conda_forge(prefix, package, need):
    if not shutil.which("micromamba"):
        pytest.skip(f"{need}, and there is no micromamba to install it")
    create = ["micromamba", "create", "--yes", "--quiet", "--root-prefix", CACHE / "mamba"]
    channel = ["--override-channels", "-c", "conda-forge"]
    subprocess.run([*create, "--prefix", prefix, *channel, package], check=True)
