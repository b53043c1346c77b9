"""Run the demo under strace, and fail if any of its processes addresses anything but this machine's loopback.

    python -m benchmarks.traced [CONFIG]... [KEY=VALUE]...

It needs Linux, strace, and the model in the cache. The variables that silence libraries, or that would send
their calls through a proxy, are taken out of the environment: the product has to be quiet by itself.
"""

import ipaddress
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

# With a seccomp filter, no other call stops at strace. `-s 0` keeps what is sent out of the trace,
# and `-v` lists every message of a sendmmsg.
STRACE = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "signal=none", "-s", "0", "-v"]
STRACE += ["-e", "trace=connect,sendto,sendmsg,sendmmsg"]

_SILENCING = re.compile(
    r"DO_NOT_TRACK|GLOO_SOCKET_IFNAME|HF_HUB_(OFFLINE|DISABLE_TELEMETRY)|TRANSFORMERS_OFFLINE"
    r"|(PREFECT|RAY|VLLM)_.*|(?i:.*_proxy)"
)
_ADDRESS = re.compile(r"\{sa_family=(AF_\w+)([^}]*)")
_LOCAL_FAMILIES = ("AF_UNIX", "AF_NETLINK", "AF_UNSPEC")  # the kernel itself; a UDP socket's disconnection


def destinations(trace: Iterable[str]) -> tuple[Counter[str], Counter[str]]:
    """Those on this machine by kind, and the others by address. A name lookup is never local."""
    local, outside = Counter(), Counter()
    for line in trace:
        for family, rest in _ADDRESS.findall(line):
            if family in _LOCAL_FAMILIES:
                local[family] += 1
            elif match := re.search(r'port=htons\((\d+)\).*?"([0-9a-f.:]+)"', rest):
                port, host = int(match[1]), ipaddress.ip_address(match[2].removeprefix("::ffff:"))
                if host.is_loopback and port != 53:
                    local["loopback"] += 1
                else:
                    outside[f"{host} port {port}"] += 1
            else:
                outside[family + rest] += 1
    return local, outside


def trace(
    command: list[str], log: Path
) -> tuple[subprocess.CompletedProcess[str], Counter[str], Counter[str]]:
    environment = {name: value for name, value in os.environ.items() if not _SILENCING.fullmatch(name)}
    done = subprocess.run([*STRACE, "-o", log, *command], env=environment, stdout=subprocess.PIPE, text=True)
    with log.open(errors="replace") as lines:
        return done, *destinations(lines)


def main() -> None:
    if not shutil.which("strace"):
        sys.exit("This needs strace: apt install strace")
    log = Path(tempfile.mkdtemp(prefix="openclaw-traced-")) / "strace.log"
    done, local, outside = trace(
        [sys.executable, "-P", "-m", "openclaw", "demo", "--json", *sys.argv[1:]], log
    )
    ok = done.returncode == 0 and local["loopback"] > 0 and not outside
    demo = json.loads(done.stdout) if done.stdout.strip() else None
    print(json.dumps({"demo": demo, "local": local, "outside": outside, "ok": ok}, indent=2))
    if not ok:
        sys.exit(f"The demo exited with status {done.returncode}. The trace is {log}.")
    shutil.rmtree(log.parent)


if __name__ == "__main__":
    main()
