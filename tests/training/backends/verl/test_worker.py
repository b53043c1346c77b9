"""The backend on a real Ray. Each group starts once, and the tests share it."""

import math
import signal
import threading
from pathlib import Path

import pytest
import torch

from openclaw.config import Config
from openclaw.training.backends.base import Checkpoint
from openclaw.training.backends.local import LocalBackend
from openclaw.training.backends.verl.driver import VerlBackend
from openclaw.training.step import optimize
from tests.training.backends.verl import parity
from tests.training.backends.verl.processes import descendants, survivors

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[1, 2], ids=["one rank", "two ranks"])
def config(request, tiny_model, tmp_path_factory) -> Config:
    data_dir = tmp_path_factory.mktemp("data") / ("d" * 150)
    return parity.make_config(tiny_model, workers=request.param).model_copy(update={"data_dir": data_dir})


@pytest.fixture(scope="module")
def opened(config):
    backend = VerlBackend(config)
    try:
        yield backend, backend.state()
        processes = descendants(title="ray")
    finally:
        backend.close()
    assert survivors(processes) == []


@pytest.fixture
def verl(opened):
    return opened[0]


@pytest.fixture
def local(config, verl):
    """In the same state as `verl`."""
    local = LocalBackend(config)
    start = parity.moved(local.state())
    local.restore(start)
    verl.restore(start)
    return local


def assert_same(found: Checkpoint, expected: Checkpoint):
    assert parity.distance(found.weights, expected.weights) < parity.TOLERANCE
    assert found.optimizer.keys() == expected.optimizer.keys()
    for moment in ("/step", "/exp_avg", "/exp_avg_sq"):
        pair = ({k: t for k, t in each.optimizer.items() if k.endswith(moment)} for each in (found, expected))
        assert parity.distance(*pair) < parity.TOLERANCE


def test_the_same_seed_gives_the_same_fresh_adapter(config, opened):
    fresh, expected = opened[1], LocalBackend(config).state()
    torch.testing.assert_close(fresh.weights, expected.weights, rtol=0, atol=0)
    assert (fresh.settings, fresh.optimizer) == (expected.settings, {})


@pytest.mark.parametrize("case", parity.CASES)
def test_loss_gradient_and_metrics_are_those_of_local(config, verl, case):
    gaps = parity.compare(verl, config, case)
    assert max(gaps.loss, gaps.gradient, gaps.metrics) < parity.TOLERANCE, gaps


def test_each_backend_goes_on_from_the_checkpoint_of_the_other(config, verl, local, tmp_path):
    for backend in (verl, local):
        optimize(backend, parity.MIXED[:1], 1)
    verl.release_gpu()
    verl.state().save(tmp_path)
    verl.restore(local.state())
    local.restore(Checkpoint.load(tmp_path, config))
    verl.acquire_gpu()
    for backend in (verl, local):
        optimize(backend, parity.MIXED[1:], 1)
    assert_same(verl.state(), local.state())


def test_another_persons_step_leaves_nothing_behind(opened):
    def step(samples):
        verl.restore(fresh)
        optimize(verl, samples, 1)
        return verl.state()

    verl, fresh = opened
    first, _, again = step(parity.MIXED[:1]), step(parity.MIXED[1:2]), step(parity.MIXED[:1])
    torch.testing.assert_close(
        again.weights | again.optimizer, first.weights | first.optimizer, rtol=0, atol=0
    )


def test_scores_are_those_of_local(verl, local):
    turn = [5, 6, 7], [8, 9, 10, 11]
    assert verl.score(*turn) == pytest.approx(local.score(*turn), abs=1e-5)
    assert verl.score(*turn, frozen=True) == pytest.approx(local.score(*turn, frozen=True), abs=1e-5)
    assert verl.score(*turn) != verl.score(*turn, frozen=True)


def test_training_goes_on_after_a_step_that_is_not_finite(config, verl, local):
    rl = config.train.model_copy(update={"method": "rl"})
    parity.begin_with(verl, rl, [parity.make_sample(4, 2, float("nan"))])
    assert math.isnan(verl.train_pass()["grad_norm"])
    verl.restore(local.state())
    for backend in (verl, local):
        optimize(backend, parity.MIXED[:1], 1)
    assert_same(verl.state(), local.state())


def test_a_worker_killed_in_a_pass_costs_no_update_and_repeats_none(config, verl, local):
    if config.ray.workers == 1:
        pytest.skip("two ranks also show that the survivor is replaced")
    for backend in (verl, local):
        optimize(backend, parity.MIXED[:1], 1)
        backend.begin(parity.MIXED)
        backend.train_pass()
    workers = descendants(title="ray::PolicyWorker")
    assert len(workers) == 2
    workers[1].send_signal(signal.SIGSTOP)  # holds the pass open until the kill
    threading.Timer(2, workers[1].kill).start()

    assert verl.train_pass() == pytest.approx(local.train_pass(), rel=parity.TOLERANCE)
    assert_same(verl.state(), local.state())
    assert survivors(workers) == []


def test_the_logs_hold_no_turn(verl):
    sample = parity.MIXED[0]
    optimize(verl, [sample], 1)
    [head] = descendants(title="backends.verl.cluster")
    logs = [path for path in Path(head.environ()["HOME"]).glob("session_latest/logs/**/*") if path.is_file()]
    assert any(path.name.startswith("worker-") for path in logs)
    for ids in (sample.prompt_ids, sample.response_ids):
        assert not [path for path in logs if f"{ids[0]}, {ids[1]}".encode() in path.read_bytes()]
