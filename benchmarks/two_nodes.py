"""Compare the `verl` backend with `local` across two Ray nodes on this machine's loopback.

    python -m benchmarks.two_nodes

Each node has room for one rank, and the backend reaches them as it would any cluster, through `ray.address`.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import ray

from openclaw.training.backends.verl.cluster import OwnCluster, node_environment, own_cluster
from openclaw.training.backends.verl.driver import VerlBackend
from tests.support.models import tiny_model
from tests.training.backends.verl import parity

# `ray start` refuses to join a cluster that keeps to loopback, so this does what it would.
JOIN = """
import sys
from ray._private.node import Node
from ray._private.parameter import RayParams

size = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 2**27}
Node(RayParams(gcs_address=sys.argv[1], **size))
sys.stdin.read()
"""


@contextmanager
def second_node(head: OwnCluster) -> Iterator[None]:
    environment = node_environment(head.folder) | dict(head.credentials)
    with subprocess.Popen([sys.executable, "-c", JOIN, head.address], env=environment, stdin=subprocess.PIPE):
        yield


def nodes_in_use() -> int:
    [placement] = ray.util.placement_group_table().values()
    return len(set(placement["bundles_to_node_id"].values()))


def main() -> int:
    with own_cluster(cpus=1) as head, second_node(head):
        os.environ.update(head.credentials)
        config = parity.make_config(tiny_model(), address=head.address, workers=2)
        started = time.monotonic()
        with closing(VerlBackend(config)) as backend:
            nodes = nodes_in_use()
            print(f"2 ranks on {nodes} nodes, ready in {time.monotonic() - started:.0f} s")
            print(f"{'relative gap from local':30} {'loss':>8} {'gradient':>8} {'metrics':>8}")
            worst = 0.0
            for case in parity.CASES:
                gaps = parity.compare(backend, config, case)
                print(f"{case:30} {gaps.loss:8.1e} {gaps.gradient:8.1e} {gaps.metrics:8.1e}", flush=True)
                worst = max(worst, gaps.loss, gaps.gradient, gaps.metrics)
    return 0 if nodes == 2 and worst < parity.TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
