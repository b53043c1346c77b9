"""Which hint each position follows, when earlier ones are kept."""

from types import SimpleNamespace

import torch

from openclaw.config.train import TrainConfig
from openclaw.records import Sample
from openclaw.training.backends.workload import Teachers

PLAIN, GREETS, LISTS = [0.9, 0.05, 0.05], [0.05, 0.9, 0.05], [0.05, 0.05, 0.9]
"""What a teacher says at one position. The base says the first."""
NEARLY_LISTS = [0.1, 0.05, 0.85]
HEADLESS = SimpleNamespace(
    device="cpu", logprobs=torch.log, chunks=lambda count: [slice(at, at + 1) for at in range(count)]
)


def followed(new, earlier, both):
    """What is taught at each position, given the new hint, the earlier one, and the two together."""
    frozen = [torch.tensor(each) for each in (new, earlier, both, [PLAIN] * len(new))]
    sample = Sample(
        "turn", [1], [0] * len(new), [0.0] * len(new), -1.0, ([2],), earlier_prompts=(([3], [4]),)
    )
    teachers = Teachers(HEADLESS, sample, frozen, frozen[-1], TrainConfig())
    return teachers.logprobs(slice(0, len(new)), frozen[-1]).argmax(-1).tolist()


def test_each_position_follows_the_hint_that_matters_there():
    assert followed([PLAIN, LISTS, PLAIN], [GREETS, PLAIN, PLAIN], [GREETS, LISTS, PLAIN]) == [1, 2, 0]


def test_where_both_matter_about_as_much_the_new_hint_wins():
    assert followed([NEARLY_LISTS], [GREETS], [GREETS]) == [2]


def test_a_hint_that_asks_for_what_the_base_does_can_take_an_earlier_one_back():
    assert followed([PLAIN], [GREETS], both=[PLAIN]) == [0]
