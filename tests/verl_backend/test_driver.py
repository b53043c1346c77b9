"""The driver's bookkeeping, against a scripted group that fails on demand."""

import pytest
import torch
from ray.exceptions import ActorDiedError

from openclaw.errors import UserError
from openclaw.training.backend import train_step
from openclaw.training.checkpoint import Checkpoint
from openclaw.training.families import families
from openclaw.training.metrics import Means
from openclaw.training.verl_backend import driver
from openclaw.training.verl_backend.group import Group
from openclaw.training.verl_backend.shares import deal, join, split
from openclaw.training.workload import reads_of
from tests.verl_backend.parity import MIXED, SHARED, make_config


class Script:
    """Stands in for `Group`. Its adapter counts updates, and a call that fails has done its work first."""

    def __init__(self):
        self.failures = []
        self.starts = 0

    def start(self, folder):
        self.starts += 1
        self.updates, self.has_batch = 0, False

    def scatter(self, method, parts):
        return self.call(method, *parts)

    def call(self, method, *arguments):
        if method == "restore":
            self.updates = int(arguments[0].adapter["updates"])
        self.has_batch |= method == "begin"
        if method == "train_pass":
            assert self.has_batch
            self.updates += 1
        if self.failures[:1] == [method]:
            self.failures.pop(0)
            raise ActorDiedError()
        if method == "state":
            return [Checkpoint({}, {"updates": torch.tensor([self.updates])}, {})]
        return [(Means({"loss": 1.0}, {"loss": 1.0}), 1.0)]

    def stop(self):
        self.updates = None


@pytest.fixture
def script(monkeypatch):
    script = Script()
    monkeypatch.setattr(driver, "_enter_cluster", lambda stack, config: None)
    monkeypatch.setattr(driver, "Group", lambda config: script)
    return script


@pytest.fixture
def backend(script):
    backend = driver.VerlBackend(make_config("model"))
    train_step(backend, MIXED, 2)
    backend.state()
    return backend


def updates(backend):
    return int(backend.state().adapter["updates"])


@pytest.mark.parametrize(
    "failures", [["restore"], ["begin"], ["train_pass"], ["score"], ["state"], ["score", "train_pass"]]
)
def test_every_update_is_applied_once_whichever_call_fails(script, backend, failures):
    script.failures = list(failures)
    backend.restore(Checkpoint({}, {"updates": torch.tensor([10])}, {}))
    train_step(backend, MIXED, 2)
    backend.score([1], [2])
    assert (updates(backend), script.starts) == (12, 1 + len(failures))


def test_a_checkpoint_is_sent_only_if_the_workers_have_left_it(script, backend):
    committed = backend.state()
    script.failures = ["restore"]
    backend.restore(committed)
    assert script.failures.pop() == "restore"
    train_step(backend, MIXED, 1)
    backend.restore(committed)
    assert script.updates == 2


def test_failures_in_a_row_raise_and_leave_the_last_commit(script, backend):
    backend.begin(MIXED)
    backend.train_pass()
    script.failures = ["train_pass"] * driver.ATTEMPTS
    with pytest.raises(ActorDiedError):
        backend.train_pass()
    assert updates(backend) == 2
    train_step(backend, MIXED, 1)
    assert updates(backend) == 3


def test_no_group_starts_while_the_engine_has_the_card(script, backend):
    train_step(backend, MIXED, 1)
    script.failures = ["free_card"]
    backend.free_card()
    backend.restore(backend.state())
    assert script.starts == 1
    backend.take_card()
    assert (script.starts, script.updates) == (2, 3)


def test_no_group_starts_without_a_cluster():
    with pytest.raises(RuntimeError, match="closed"):
        Group(make_config("model"))


@pytest.mark.parametrize(
    ("device", "quantize", "message"),
    [("cpu", "nf4", "NF4"), ("mps", "none", "MPS"), ("cuda", "none", "ray.workers=99 needs as many cards")],
)
def test_what_cannot_work_is_refused_before_ray_starts(script, device, quantize, message):
    config = make_config("model", train={"quantize": quantize}, workers=99)
    config = config.model_copy(update={"model": config.model.model_copy(update={"device": device})})
    with pytest.raises(UserError, match=message):
        driver.VerlBackend(config)


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_every_rank_runs_as_many_passes_and_every_turn_runs_once(ranks):
    config = make_config("model", train={"loss": {"kl_weight": 0.1}}).train
    shares = deal(SHARED, ranks, config)
    dealt = [sample for share in shares for part in share.parts for sample in part.family.members]
    assert sorted(map(id, dealt)) == sorted(map(id, SHARED))

    def passes(part):
        family = part.family
        reads = [read for sample in family.members for read in reads_of(sample, config)]
        prefixes = part.idle_prefixes + sum(bool(each.prefix) for each in families(reads))
        return family.prefix, len(family.members) + part.idle_turns, len(reads) + part.idle_reads, prefixes

    schedules = [[*map(passes, share.parts)] for share in shares]
    assert schedules == [schedules[0]] * ranks
    assert any(part.family.prefix for part in shares[0].parts) == (ranks < 3)


@pytest.mark.parametrize("ranks", [1, 2, 4, 8])
def test_a_checkpoint_is_split_as_fsdp_shards_it(ranks):
    weight = torch.arange(10.0).view(5, 2)
    state = Checkpoint({"r": 5}, {"a": weight}, {"a/exp_avg": -weight, "a/step": torch.tensor(3.0)})
    shards = split(state, ranks)
    assert [len(s.adapter["a"]) for s in shards if len(s.adapter["a"])] == list(map(len, weight.chunk(ranks)))
    torch.testing.assert_close(join(shards).adapter, state.adapter)
    torch.testing.assert_close(join(shards).optimizer, state.optimizer)
