"""What our processes inherit: no library calls home or writes in the user's home, and Prefect sees no key."""

import json
import os
import re
import site
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from openclaw.config import Config, load_config
from openclaw.config.loading import KEY_VARIABLES, is_override
from openclaw.errors import UserError

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
}


def quiet_environment() -> dict[str, str]:
    """Ours, with telemetry off and with loopback kept away from any proxy."""
    direct = [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1,localhost"]
    no_proxy = "*" if direct[0] == "*" else ",".join(filter(None, direct))
    return {
        **os.environ,
        **_NO_TELEMETRY,
        "no_proxy": no_proxy,
        "NO_PROXY": no_proxy,
        "PYTHONUNBUFFERED": "1",
    }


def stage_environment(config: Config) -> dict[str, str]:
    """Keys are left out: a stage gets them with its settings, and what it starts has no use for them."""
    inherited = {
        name: value
        for name, value in quiet_environment().items()
        if name not in KEY_VARIABLES.values() and name not in ("PREFECT_API_KEY", "PREFECT_API_AUTH_STRING")
    }
    return _defaults(config) | inherited | {"HOME": str(_private_home(config.data_dir))}


def _defaults(config: Config) -> dict[str, str]:
    """What the user's own variables override."""
    home = Path.home()
    defaults = {
        "HF_HOME": str(Path(os.getenv("XDG_CACHE_HOME") or home / ".cache") / "huggingface"),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "VLLM_HOST_IP": "127.0.0.1",
    }
    if config.ray.address is None:
        defaults["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray's name for "this node is 127.0.0.1"
        defaults["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    elif (token := home / ".ray" / "auth_token").is_file():
        defaults["RAY_AUTH_TOKEN_PATH"] = str(token)
    if config.model.device == "cpu":
        defaults["OMP_WAIT_POLICY"] = "PASSIVE"  # engine and trainer share the cores: neither may spin
    return defaults


def _private_home(data_dir: Path) -> Path:
    """Whatever its settings, Ray asks cloud metadata addresses where it runs, unless home has this file."""
    home = data_dir / "home"
    home.mkdir(mode=0o700, exist_ok=True)
    bootstrap = home / "ray_bootstrap_config.yaml"
    if not bootstrap.exists() or not bootstrap.read_text():  # a full disk leaves it empty
        bootstrap.write_text("provider: {type: local}\n")
    return home


HIDDEN_VARIABLE = "OPENCLAW_RL_HIDDEN_ARGUMENTS"
_HIDDEN = "=(hidden)"
# A key setting in any spelling; vLLM's own flags, which can hold tokens; a URL with a password or a query.
_PRIVATE = re.compile(r"api.key|^engine(\.args\b|=)|://.*[@?]", re.IGNORECASE | re.DOTALL)


def flow_config(arguments: Sequence[str] | None, *overrides: str) -> Config:
    """The settings that a flow's `arguments` name, then `key=value` overrides from its typed parameters."""
    return load_config([*reveal(arguments or []), *overrides])


def is_private(argument: str) -> bool:
    return is_override(argument) and bool(_PRIVATE.search(argument))


def hide(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments as they may be shown, and the environment in which `reveal` finds the rest."""
    private = [argument for argument in arguments if is_private(argument)]
    shown = [_masked(argument) if argument in private else argument for argument in arguments]
    return shown, {HIDDEN_VARIABLE: json.dumps({"private": private, "directory": str(Path.cwd())})}


def reveal(arguments: Sequence[str]) -> list[str]:
    """Undo `hide`, and move to the directory in which it was called, where relative paths start.

    Hidden values are found by name, since the parameters of a deployment's run can be edited.
    """
    private = list(_take_over())
    revealed = []
    for argument in arguments:
        if argument.endswith(_HIDDEN):
            original = next((each for each in private if _masked(each) == argument), None)
            if original is None:
                raise UserError(
                    f"The value of {argument.partition('=')[0]} is known only to the `openclaw-rl deploy` "
                    "that was given it. Start that again, or take it out of the run's arguments."
                )
            private.remove(original)
            argument = original
        revealed.append(argument)
    return revealed


def _masked(argument: str) -> str:
    return argument.partition("=")[0] + _HIDDEN


@cache
def _take_over() -> tuple[str, ...]:
    """Once, since the processes that we start must not inherit what was hidden."""
    left = json.loads(os.environ.pop(HIDDEN_VARIABLE, "{}"))
    os.chdir(left.get("directory", "."))  # a worker loads a flow beside its code
    return tuple(left.get("private", ()))
