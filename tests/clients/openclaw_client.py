"""The real OpenClaw client, unpatched, in a home of its own and with its network features off."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.models import CACHE

PACKAGE = "openclaw@2026.9.6"
OLDEST_NODE = (24, 16)

_FOLDER = CACHE / "openclaw-client"
_CONFINED_SETTINGS = {
    "update": {"checkOnStart": False},
    "telemetry": {"enabled": False},
    "discovery": {"mdns": {"mode": "off"}},
    "plugins": {"enabled": False},
    "tools": {"fs": {"workspaceOnly": True}},  # whatever path the model makes up
    "models": {"mode": "replace", "catalogRefresh": {"enabled": False}},
}
_OFFLINE_VARIABLES = dict.fromkeys(
    ("OPENCLAW_NO_AUTO_UPDATE", "OPENCLAW_DISABLE_BONJOUR", "OPENCLAW_OFFLINE", "DO_NOT_TRACK"), "1"
)


class OpenClaw:
    def __init__(self, home, variables):
        self._environment = {"PATH": _install(), "HOME": str(home), **_OFFLINE_VARIABLES, **variables}
        self.workspace = home / ".openclaw" / "workspace"
        self.workspace.mkdir(parents=True)
        (home / ".openclaw" / "openclaw.json").write_text(json.dumps(_CONFINED_SETTINGS))

    def run(self, *arguments, stdin=""):
        result = subprocess.run(
            ["openclaw", *arguments],
            input=stdin,
            env=self._environment,
            cwd=self.workspace,
            capture_output=True,
            text=True,
            timeout=700,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def say(self, message):
        return self.run("agent", "--local", "--session-id", "chat", "--message", message)


def _install():
    """Returns a PATH that has `openclaw` and its Node."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    prefix, done = _FOLDER / "npm", _FOLDER / f"{PACKAGE}.installed"
    with FileLock(_FOLDER / "install.lock"):
        path = os.pathsep.join(
            [str(prefix / "node_modules" / ".bin"), str(_node_folder()), os.environ["PATH"]]
        )
        if not done.exists():
            quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
            environment = os.environ | _OFFLINE_VARIABLES | {"PATH": path}
            subprocess.run(
                ["npm", "install", "--prefix", prefix, *quiet, PACKAGE], env=environment, check=True
            )
            done.touch()
    return path


def _node_folder():
    own = _FOLDER / "node"
    for node in filter(None, [shutil.which("node"), shutil.which("node", path=own / "bin")]):
        version = subprocess.check_output([node, "--version"], text=True)
        if tuple(map(int, version.lstrip("v").split(".")[:2])) >= OLDEST_NODE:
            return Path(node).parent
    if not shutil.which("micromamba"):
        pytest.skip("OpenClaw needs Node 24.16 or newer, or micromamba to install it")
    create = ["micromamba", "create", "--yes", "--quiet", "--root-prefix", _FOLDER / "mamba", "--prefix", own]
    subprocess.run([*create, "--override-channels", "-c", "conda-forge", "nodejs>=24.16,<25"], check=True)
    return own / "bin"
