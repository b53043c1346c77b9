"""The driver's bookkeeping, against a scripted group that fails on demand."""

import pytest
import torch
from ray.exceptions import ActorDiedError

from openclaw.errors import UserError
from openclaw.training.backends.base import LoraCheckpoint, Means
from openclaw.training.backends.verl import driver
from openclaw.training.step import optimize
from tests.training.backends.verl.parity import MIXED, make_config


class Script:
    """Stands in for `WorkerGroup`. Its adapter counts updates, and a failing call does its work first."""

    def __init__(self):
        self.failures = []
        self.starts = 0
        self.calls = []

    def start(self, folder):
        self.starts += 1
        self.updates, self.has_batch = 0, False

    def scatter(self, method, parts):
        return self.call(method, *parts)

    def state(self):
        return self.call("state")[0]

    def restore(self, state):
        self.call("restore", state)

    def call(self, method, *arguments):
        self.calls.append(method)
        if method == "restore":
            self.updates = int(arguments[0].weights["updates"])
        self.has_batch |= method == "begin"
        if method == "train_pass":
            assert self.has_batch
            self.updates += 1
        if self.failures[:1] == [method]:
            self.failures.pop(0)
            raise ActorDiedError()
        if method == "state":
            return [LoraCheckpoint({}, {"updates": torch.tensor([self.updates])}, {})]
        return [(Means({"loss": 1.0}, {"loss": 1.0}), 1.0)]

    def stop(self):
        self.updates = None


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr(driver, "_enter_cluster", lambda stack, config: None)
    monkeypatch.setattr(driver, "WorkerGroup", lambda config: script)
    return script


@pytest.fixture
def backend(script):
    backend = driver.VerlBackend(make_config("model"))
    optimize(backend, MIXED, 2)
    backend.state()
    return backend


def updates(backend):
    return int(backend.state().weights["updates"])


@pytest.mark.parametrize(
    "failures", [["restore"], ["begin"], ["train_pass"], ["score"], ["state"], ["score", "train_pass"]]
)
def test_every_update_is_applied_once_whichever_call_fails(script, backend, failures):
    script.failures = list(failures)
    backend.restore(LoraCheckpoint({}, {"updates": torch.tensor([10])}, {}))
    optimize(backend, MIXED, 2)
    backend.score([1], [2])
    assert (updates(backend), script.starts) == (12, 1 + len(failures))


@pytest.mark.parametrize("failure", [None, "begin", "train_pass", "state"])
def test_many_minibatches_fetch_no_checkpoint_and_lose_no_update(script, backend, failure):
    script.calls.clear()
    for number in range(40):
        if failure and number == 30:
            script.failures = [failure]
        optimize(backend, MIXED, 1)
    assert "state" not in script.calls
    assert (updates(backend), script.starts) == (2 + 40, 1 + bool(failure))


def test_a_checkpoint_is_sent_only_if_the_workers_have_left_it(script, backend):
    committed = backend.state()
    script.failures = ["restore"]
    backend.restore(committed)
    assert script.failures.pop() == "restore"
    optimize(backend, MIXED, 1)
    backend.restore(committed)
    assert script.updates == 2


def test_failures_in_a_row_raise_and_leave_the_last_commit(script, backend):
    backend.begin(MIXED)
    backend.train_pass()
    script.failures = ["train_pass"] * driver.ATTEMPTS
    with pytest.raises(ActorDiedError):
        backend.train_pass()
    assert updates(backend) == 2
    optimize(backend, MIXED, 1)
    assert updates(backend) == 3


def test_no_group_starts_while_the_engine_has_the_gpu(script, backend):
    optimize(backend, MIXED, 1)
    script.failures = ["release_gpu"]
    backend.release_gpu()
    backend.restore(backend.state())
    assert script.starts == 1
    backend.acquire_gpu()
    assert (script.starts, script.updates) == (2, 3)


@pytest.mark.parametrize(
    ("device", "quantize", "message"),
    [("cpu", "nf4", "NF4"), ("mps", "none", "MPS"), ("cuda", "none", "ray.workers=99 needs as many GPUs")],
)
def test_what_cannot_work_is_refused_before_ray_starts(script, device, quantize, message):
    config = make_config("model", train={"quantize": quantize}, workers=99)
    config = config.model_copy(update={"model": config.model.model_copy(update={"device": device})})
    with pytest.raises(UserError, match=message):
        driver.VerlBackend(config)
