"""The ports that a test's own processes have opened, and what they answer to a caller with no key."""

from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

import httpx
import psutil

WEB_PAGE = {"Origin": "https://page.example", "Content-Type": "text/plain"}


@dataclass(frozen=True)
class Port:
    host: str
    number: int
    command: str

    @property
    def is_loopback(self):
        address = ip_address(self.host)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback

    def status(self, method, path, headers=None):
        """The HTTP status of its answer, or None if it gives none. It is asked over loopback."""
        host = "[::1]" if self.host == "::1" else "127.0.0.1"
        url = f"http://{host}:{self.number}{path}"
        try:
            return httpx.request(method, url, headers=headers, timeout=3, trust_env=False).status_code
        except httpx.TransportError:
            return None


def listening(processes):
    """Every TCP port on which one of them listens."""
    ports = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            command = " ".join(process.cmdline())
            sockets = [each for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN]
            ports.update(Port(*each.laddr, command) for each in sockets)
    return sorted(ports, key=lambda port: port.number)


def process_tree(pid):
    parent = psutil.Process(pid)
    return [parent, *parent.children(recursive=True)]
