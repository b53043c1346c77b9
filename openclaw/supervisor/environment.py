"""The environment of our processes: no library calls home, and none writes in the user's home."""

import os
import site
import sys
from pathlib import Path

from openclaw.config import Config
from openclaw.config.loading import KEY_VARIABLES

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
