"""How batches and checkpoints are divided among ranks."""

import pytest
import torch

from openclaw.training.backends.base import LoraCheckpoint
from openclaw.training.backends.prefix_groups import prefix_groups
from openclaw.training.backends.verl.worker_group import (
    WorkerGroup,
    join_checkpoint,
    split_batch,
    split_checkpoint,
)
from openclaw.training.backends.workload import teacher_passes
from tests.training.backends.verl.parity import SHARED, make_config


def test_no_group_starts_without_a_cluster():
    with pytest.raises(RuntimeError, match="closed"):
        WorkerGroup(make_config("model"))


@pytest.mark.parametrize("ranks", [1, 2, 3, 8])
def test_every_rank_runs_as_many_passes_and_every_turn_runs_once(ranks):
    config = make_config("model", train={"loss": {"kl_weight": 0.1}}).train
    batches = split_batch(SHARED, ranks, config)
    dealt = [sample for batch in batches for part in batch.groups for sample in part.group.members]
    assert sorted(map(id, dealt)) == sorted(map(id, SHARED))

    def passes(part):
        group = part.group
        frozen = [each for sample in group.members for each in teacher_passes(sample, config)]
        prefixes = part.idle_teacher_prefixes + sum(bool(each.prefix) for each in prefix_groups(frozen))
        return (
            group.prefix,
            len(group.members) + part.idle_turns,
            len(frozen) + part.idle_teacher_passes,
            prefixes,
        )

    schedules = [[*map(passes, batch.groups)] for batch in batches]
    assert schedules == [schedules[0]] * ranks
    assert any(part.group.prefix for part in batches[0].groups) == (ranks < 3)


@pytest.mark.parametrize("ranks", [1, 2, 4, 8])
def test_a_checkpoint_is_split_as_fsdp_shards_it(ranks):
    weight = torch.arange(10.0).view(5, 2)
    state = LoraCheckpoint({"r": 5}, {"a": weight}, {"a/exp_avg": -weight, "a/step": torch.tensor(3.0)})
    shards = split_checkpoint(state, ranks)
    assert [len(s.weights["a"]) for s in shards if len(s.weights["a"])] == list(map(len, weight.chunk(ranks)))
    torch.testing.assert_close(join_checkpoint(shards).weights, state.weights)
    torch.testing.assert_close(join_checkpoint(shards).optimizer, state.optimizer)
