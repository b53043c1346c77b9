"""`python -m benchmarks.gpu`, on the CPU and in a tiny shape."""

import subprocess
import sys

import pytest

from benchmarks.gpu import parts
from benchmarks.gpu.__main__ import rows
from openclaw.config import load_config
from openclaw.config.machine import Machine
from openclaw.config.memory import Shape

TINY = Shape(64, 2, 2, 1, 32, 128, 512)


def table(folder):
    config = load_config(["model.device=cpu", "model.dtype=bfloat16", "train.max_tokens=260"])
    return dict(rows(config, TINY, folder, run=lambda function, *arguments: function(*arguments)))


@pytest.mark.slow
def test_every_part_gives_its_figures(tmp_path):
    found = table(tmp_path)
    assert not [row for row in found if "failed" in row or "skipped" in row]
    for name in ("peak memory", "plain PEFT", "A swap", "Sleeping and waking"):
        assert [row for row in found if name in row]
    exact = [row for row in found if "nats" in row]
    assert len(exact) == 5 and all(map(found.get, exact)), exact


def test_a_part_that_fails_or_lacks_its_library_does_not_stop_the_next(tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDA error:\na | b")

    monkeypatch.setattr(parts, "PARTS", [("One", fail, None), ("Two", fail, "no_such_library")])
    assert table(tmp_path) == {
        "| One | | | | **failed**: RuntimeError: CUDA error: a / b |": False,
        "| Two | | | | skipped: no no_such_library |": True,
    }


@pytest.mark.skipif(bool(Machine.find().gpus), reason="there is a card")
def test_without_a_card_it_says_so():
    done = subprocess.run([sys.executable, "-m", "benchmarks.gpu"], capture_output=True, text=True)
    assert done.returncode == 1 and "lists no GPU" in done.stderr
