"""The environment of child processes, and how keys are kept out of what Prefect stores and shows.

Children run with telemetry off and a home of their own. Prefect records a flow's parameters, so `hide` masks
the arguments that may hold a key and passes them in a variable, and `reveal` restores them inside the flow.
"""

import json
import os
import re
import site
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from openclaw.config import Config
from openclaw.config.loading import KEY_VARIABLES, is_override
from openclaw.errors import UserError

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
}
CPU_THREADS = {"GOMP_SPINCOUNT": "20000", "KMP_BLOCKTIME": "1"}
"""A thread waits under a millisecond for the next kernel before it sleeps. Waking it for each would take a
fifth of a token's time, and a longer wait would keep a core from the other stages."""


def quiet_environment() -> dict[str, str]:
    """This process's environment, with telemetry off and with loopback exempt from any proxy."""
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
    """A stage's environment. It has no keys: a stage gets those with its settings, on standard input."""
    inherited = {
        name: value
        for name, value in quiet_environment().items()
        if name not in KEY_VARIABLES.values() and name not in ("PREFECT_API_KEY", "PREFECT_API_AUTH_STRING")
    }
    return _defaults(config) | inherited | {"HOME": str(_private_home(config.data_dir))}


def _defaults(config: Config) -> dict[str, str]:
    """Variables that apply unless the user has set them."""
    home = Path.home()
    defaults = {
        "HF_HOME": str(Path(os.getenv("XDG_CACHE_HOME") or home / ".cache") / "huggingface"),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "TORCH_DISABLE_NATIVE_JIT": "1",  # or some products on a GPU go to Triton, which needs a C compiler
        "VLLM_HOST_IP": "127.0.0.1",
    }
    if config.ray.address is None:
        defaults["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray's name for "this node is 127.0.0.1"
        defaults["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    elif (token := home / ".ray" / "auth_token").is_file():
        defaults["RAY_AUTH_TOKEN_PATH"] = str(token)
    if config.model.device == "cpu":
        defaults |= CPU_THREADS
    return defaults


def _private_home(data_dir: Path) -> Path:
    """Create the stages' `HOME`. Without the bootstrap file in it, Ray queries cloud metadata addresses."""
    home = data_dir / "home"
    home.mkdir(mode=0o700, exist_ok=True)
    bootstrap = home / "ray_bootstrap_config.yaml"
    if not bootstrap.exists() or not bootstrap.read_text():  # a full disk leaves it empty
        bootstrap.write_text("provider: {type: local}\n")
    return home


HIDDEN_VARIABLE = "OPENCLAW_RL_HIDDEN_ARGUMENTS"
_HIDDEN = "=(hidden)"
# A key setting in any spelling; vLLM's own flags, which can hold tokens; a URL with a password or a query;
# a person's name, which Prefect would keep after they are removed.
_PRIVATE = re.compile(
    r"api.key|^engine(\.args\b|=)|://.*[@?]|^(replay|eval)\.(person|profile)=", re.IGNORECASE | re.DOTALL
)


def without_credentials(url: str) -> str:
    """The URL without its user, password and query, so that it can be printed."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def is_private(argument: str) -> bool:
    """Whether a command-line argument may hold a key or a person's name."""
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
    private = list(_read_hidden())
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


def flow_arguments(arguments: Sequence[str] | None, parameters: Mapping[str, object]) -> list[str]:
    """A flow's `arguments`, revealed, and then an override for each typed parameter that is not None."""
    overrides = [
        f"{key}={json.dumps(value, default=str, ensure_ascii=False)}"
        for key, value in parameters.items()
        if value is not None
    ]
    return [*reveal(arguments or []), *overrides]


def _masked(argument: str) -> str:
    return argument.partition("=")[0] + _HIDDEN


@cache
def _read_hidden() -> tuple[str, ...]:
    """Read what `hide` passed on, and remove the variable so that no child inherits it."""
    passed = json.loads(os.environ.pop(HIDDEN_VARIABLE, "{}"))
    os.chdir(passed.get("directory", "."))  # a worker starts a flow in the code's folder
    return tuple(passed.get("private", ()))
