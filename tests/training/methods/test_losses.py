"""Each loss at one position of a four-token vocabulary, worked by hand. Token 0 was sampled."""

from math import exp, log
from types import SimpleNamespace

import pytest
import torch

from openclaw.config.train import LossConfig, TrainConfig
from openclaw.training.backends.workload import total_loss
from openclaw.training.losses import LossInputs, Target
from openclaw.training.methods.topk_select import TopkSelect

OLD = [0.4, 0.3, 0.2, 0.1]
POLICY = [0.6, 0.15, 0.2, 0.05]  # ρ = 1.5, 0.5, 1, 0.5
TEACHER = [0.1, 0.35, 0.5, 0.05]


def logs(probabilities):
    return None if probabilities is None else torch.tensor([probabilities], dtype=torch.float64).log()


def outputs(method, *, policy=POLICY, reward=0, teacher=None, sampler=0.4, base=None, **config):
    inputs = LossInputs(
        torch.tensor([0]), logs(policy), logs(OLD), logs(sampler), reward, logs(teacher), logs(base)
    )
    return total_loss(inputs, TrainConfig(method=method, loss=config))


def loss(method, **arguments):
    return pytest.approx(outputs(method, **arguments).loss.item(), abs=1e-7)


def test_rl_clips_only_a_move_in_the_rewarded_direction():
    fallen = [0.2, 0.3, 0.3, 0.2]  # ρ = 0.5
    assert loss("rl", reward=+1) == -1.28
    assert loss("rl", reward=-1) == 1.5
    assert loss("rl", reward=+1, policy=fallen) == -0.5
    assert loss("rl", reward=-1, policy=fallen) == 0.8
    assert outputs("rl", reward=+1).metrics["clip_fraction"] == pytest.approx(1)
    assert outputs("rl", reward=-1).metrics["clip_fraction"] == 0


def test_there_is_no_dual_clip():
    inputs = LossInputs(torch.tensor([0]), logs([0.5, 0.5]), logs([0.05, 0.95]), logs(0.05), -1)
    assert total_loss(inputs, TrainConfig(method="rl")).loss.item() == pytest.approx(10)


def test_importance_weights_are_truncated():
    assert loss("rl", reward=-1, sampler=0.8) == 0.5 * 1.5
    assert loss("rl", reward=-1, sampler=0.1) == 2 * 1.5


def test_opd_on_the_sampled_token():
    assert loss("opd", teacher=TEACHER) == -log(0.1 / 0.4) * 1.5


def test_opd_over_the_top_k_and_a_tail_bucket():
    expected = 0.2 * log(0.2 / 0.5) + 0.15 * log(0.15 / 0.35) + 0.65 * log(0.65 / 0.15)
    assert loss("opd", teacher=TEACHER, opd_top_k=2) == expected


def test_combine_adds_the_advantages_before_it_clips():
    assert loss("combine", reward=+1, teacher=TEACHER) == -(log(0.25) + 1) * 1.5
    assert (
        loss("combine", reward=+1, teacher=TEACHER, opd_weight=0.5, rl_weight=2)
        == -(0.5 * log(0.25) + 2) * 1.28
    )
    assert loss("combine", reward=-1) == 1.5
    assert loss("combine", teacher=TEACHER) == -log(0.25) * 1.5


# With K = 2 the old policy's top is {0, 1} and the teacher's {2, 1}. ℓT − ℓold of token 0 is clipped to −1.
STUDENT = (4 / 7) * 1.5 - (3 / 7) * log(0.35 / 0.3) * 0.5


@pytest.mark.parametrize(
    ("support", "expected"),
    [
        ("student", STUDENT),
        ("teacher", -(2 / 5) * log(0.5 / 0.2) * 1 - (3 / 5) * log(0.35 / 0.3) * 0.5),
        ("overlap", -log(0.35 / 0.3) * 0.5),
    ],
)
def test_topk_select_on_each_support(support, expected):
    assert loss("topk_select", teacher=TEACHER, select_k=2, support=support) == expected


def test_topk_select_weighs_its_two_terms():
    both = {"reward": -1, "teacher": TEACHER, "select_k": 2}
    assert loss("topk_select", **both, rl_weight=2, opd_weight=3) == 2 * 1.5 + 3 * STUDENT
    assert loss("topk_select", reward=-1) == 1.5
    assert outputs("topk_select", **both).metrics["overlap"] == 0.5


def test_an_empty_overlap_adds_nothing():
    assert loss("topk_select", teacher=TEACHER, select_k=1, support="overlap") == 0


def test_the_three_hint_selections():
    overlap_HT = torch.tensor([[1, 0, 2], [4, 0, 0], [2, 2, 2]])
    chosen = {
        selection: TopkSelect().choose_teachers(overlap_HT, LossConfig(selection=selection)).tolist()
        for selection in ("shortest", "token_optimal", "sequence_optimal")
    }
    assert chosen == {"shortest": [0, 0, 0], "token_optimal": [1, 2, 0], "sequence_optimal": [2, 2, 2]}
    teachers = SimpleNamespace(old=lambda at: logs(OLD), own=lambda at, filler: [logs(TEACHER), logs(OLD)])
    assert TopkSelect().rate_teachers(teachers, slice(0, 1), LossConfig(select_k=2)) == [1, 2]


def test_distill_is_the_kl_from_the_target_with_one_bucket_for_the_other_tokens():
    def distill(tokens, probabilities):
        target = Target(
            torch.tensor([tokens]), torch.tensor([probabilities], dtype=torch.float64), torch.ones(1)
        )
        inputs = LossInputs(torch.tensor([0]), logs(POLICY), logs(OLD), logs(0.4), 0, target=target)
        return pytest.approx(total_loss(inputs, TrainConfig(method="distill")).loss.item(), abs=1e-4)

    assert distill([2, 1], [0.5, 0.3]) == 0.5 * log(0.5 / 0.2) + 0.3 * log(2) + 0.2 * log(0.2 / 0.65)
    assert distill([1, 0], [1.0, 0.0]) == -log(0.15)  # a steered token, and padding


def test_the_kl_to_the_base():
    difference = log(0.3 / 0.6)
    assert loss("rl", reward=-1, base=0.3, kl_weight=0.1) == 1.5 + 0.1 * (exp(difference) - difference - 1)
