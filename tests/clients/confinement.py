"""Run a real client with a home of its own, in a network namespace from which only the gateway is reached."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.clients.packages import installed, node_folder
from tests.support.background import in_background

KEY = {"OPENCLAW_RL_API_KEY": "key-that-stays-private"}

_UNSHARE = ["unshare", "--map-current-user", "--keep-caps", "--net", "--pid", "--fork", "--mount-proc"]
"""With process ids of its own, nothing that a client starts outlives it."""
_ENTER = [sys.executable, "-P", str(Path(__file__).with_name("enter_namespace.py"))]
_TIMEOUT_S = 700


class Confined:
    """One client. All that it sends is also written to `requests.http` beside its home."""

    def __init__(self, name, folder, gateway_url, variables):
        if sys.platform != "linux" or subprocess.run([*_UNSHARE, "true"], check=False).returncode:
            pytest.skip("The real clients run only where `unshare` may make a network namespace")
        self.home = folder / "home"
        self.workspace = self.home / "work"
        self.workspace.mkdir(parents=True)
        path = os.pathsep.join(map(str, [installed(name), node_folder(), os.defpath]))
        own = {"PATH": path, "HOME": str(self.home), "TMPDIR": str(folder), "DO_NOT_TRACK": "1"}
        self._environment = own | KEY | variables
        self._port = urlsplit(gateway_url).port
        self._log = folder / "requests.http"

    def write(self, path, content):
        file = self.home / path.removeprefix("~/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        return file

    def run(self, script, *arguments, stdin=""):
        """The output of a shell script, which must succeed."""
        ours, theirs = socket.socketpair()
        entering = [*_UNSHARE, "--kill-child", *_ENTER, str(theirs.fileno()), str(self._port)]
        with ours, theirs, in_background(self._relay(ours)):
            try:
                result = subprocess.run(
                    [*entering, "sh", "-ec", script, "sh", *arguments],
                    input=stdin,
                    env=self._environment,
                    cwd=self.workspace,
                    pass_fds=[theirs.fileno()],
                    capture_output=True,
                    text=True,
                    timeout=_TIMEOUT_S,
                )
            finally:
                theirs.close()
        assert result.returncode == 0, result.stdout[-1500:] + result.stderr[-1500:]
        return result.stdout

    async def _relay(self, channel):
        _, descriptors, *_ = await asyncio.to_thread(socket.recv_fds, channel, 1, 1)
        for descriptor in descriptors:
            async with await asyncio.start_server(
                self._forward, sock=socket.socket(fileno=descriptor)
            ) as server:
                await server.serve_forever()

    async def _forward(self, from_client, to_client):
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", self._port)
        with self._log.open("ab", buffering=0) as log:
            await asyncio.gather(_copy(from_client, to_gateway, log), _copy(from_gateway, to_client))


async def _copy(reader, writer, log=None):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            if log:
                log.write(data)
            writer.write(data)
            await writer.drain()
