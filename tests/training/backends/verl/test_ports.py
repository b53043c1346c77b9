"""What a caller with no token gets at each port of a Ray that we started."""

import os

import grpc
import pytest

from openclaw.training.backends.verl.cluster import own_cluster
from tests.support.ports import WEB_PAGE, listening, process_tree

QUESTIONS = [
    "NodeInfoGcsService/GetAllNodeInfo",
    "NodeManagerService/GetSystemConfig",
    "ObjectManagerService/Pull",
    "CoreWorkerService/GetCoreWorkerStats",
    "LogService/ListLogs",
]
"""One call of each of Ray's gRPC servers."""


def grpc_answers(port):
    with grpc.insecure_channel(f"127.0.0.1:{port.number}", [("grpc.enable_http_proxy", 0)]) as channel:
        calls = [channel.unary_unary(f"/ray.rpc.{name}").future(b"", timeout=30) for name in QUESTIONS]
        return {call.code() for call in calls} - {grpc.StatusCode.UNIMPLEMENTED}


@pytest.mark.slow
def test_every_port_is_on_loopback_and_asks_for_the_token():
    before = set(process_tree(os.getpid()))
    with own_cluster(cpus=1) as cluster:
        ports = listening(set(process_tree(os.getpid())) - before)
        assert int(cluster.address.rpartition(":")[2]) in [port.number for port in ports]
        for port in ports:
            assert port.is_loopback, port
            if port.status("GET", "/metrics") is None:
                assert grpc_answers(port) == {grpc.StatusCode.UNAUTHENTICATED}, port
            else:
                assert port.status("GET", "/metrics") == 401, port
                assert port.status("POST", "/api/jobs/", WEB_PAGE) in (401, 403, 405, 501), port
