"""Full weights under FSDP2 on a real Ray, against `local`."""

import pytest

from openclaw.training.backends.base import Checkpoint
from openclaw.training.backends.local import LocalBackend
from openclaw.training.backends.verl.driver import VerlBackend
from openclaw.training.step import optimize
from tests.training.backends.verl import parity
from tests.training.backends.verl.test_worker import assert_same

RANKS = [pytest.param(1, marks=pytest.mark.thorough), pytest.param(2, marks=pytest.mark.slow)]


@pytest.fixture(scope="module", params=RANKS)
def config(request, tiny_model, tmp_path_factory):
    config = parity.make_config(tiny_model, train={"weights": "full", "lr": 1e-4}, workers=request.param)
    return config.model_copy(update={"data_dir": tmp_path_factory.mktemp("data")})


@pytest.fixture(scope="module")
def verl(config):
    backend = VerlBackend(config)
    yield backend
    backend.close()


@pytest.mark.parametrize("case", ["rl with KL", "opd", "one turn", "shared prefix", "distill"])
def test_loss_gradient_and_metrics_are_those_of_local(config, verl, case):
    gaps = parity.compare(verl, config, case)
    assert max(gaps.loss, gaps.metrics) < 10 * parity.TOLERANCE, gaps
    assert gaps.gradient < 2e-3, "the moments that it is read from are kept in bfloat16"


def test_local_goes_on_from_its_checkpoint_and_the_teacher_has_not_moved(config, verl, tmp_path):
    local, turn = LocalBackend(config), ([5, 6, 7], [8, 9, 10, 11])
    verl.restore(local.state())
    optimize(verl, parity.MIXED, 2)
    assert verl.score(*turn, frozen=True) == pytest.approx(local.score(*turn), abs=1e-5)
    assert verl.score(*turn) != pytest.approx(local.score(*turn), abs=1e-3)
    verl.state().save(tmp_path)
    local.restore(Checkpoint.load(tmp_path, config))
    assert verl.score(*turn) == pytest.approx(local.score(*turn), abs=1e-5)
    assert_same(verl.state(), local.state())
