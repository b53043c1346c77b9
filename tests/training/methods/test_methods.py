"""What each method takes of a verdict, and that a method is one file."""

import ast
import json
import shutil
import subprocess
import sys

import pytest

from openclaw.bundle import CONFIGS, ROOT
from openclaw.config import load_config
from openclaw.config.train import METHODS, TrainConfig
from openclaw.records import UNJUDGED, Verdict
from openclaw.training.batch import Signal
from openclaw.training.methods import method_of
from tests.training.replay.stored import arguments, judged, write

SHIPPED = "rl", "opd", "combine", "topk_select", "distill"
HINT = ("Be brief.",)
NOTHING = Signal()

# reward, hints: what rl, opd, and combine and topk_select take. distill trains on lessons, and takes no turn.
TABLE = [
    (+1, HINT, Signal(+1), Signal(0, HINT), Signal(+1, HINT)),
    (-1, HINT, Signal(-1), Signal(0, HINT), Signal(-1, HINT)),
    (0, HINT, NOTHING, Signal(0, HINT), Signal(0, HINT)),
    (+1, (), Signal(+1), NOTHING, Signal(+1)),
    (-1, (), Signal(-1), NOTHING, Signal(-1)),
    (0, (), NOTHING, NOTHING, NOTHING),
]


def signal(method, verdict):
    return method_of(TrainConfig(method=method)).signal(verdict)


@pytest.mark.parametrize(("reward", "hints", "rl", "opd", "both"), TABLE)
def test_which_turns_each_takes(reward, hints, rl, opd, both):
    found = {method: signal(method, Verdict(reward, hints=hints)) for method in SHIPPED}
    assert found == {"rl": rl, "opd": opd, "combine": both, "topk_select": both, "distill": NOTHING}


def test_an_unjudged_turn_has_no_signal_under_any_method():
    assert not any(signal(method, UNJUDGED) for method in METHODS)


def test_the_longest_hint_or_the_three_shortest():
    verdict = Verdict(-1, hints=("ccc", "a", "dddd", "a", "bb"))
    assert signal("opd", verdict).hints == signal("combine", verdict).hints == ("dddd",)
    assert signal("topk_select", verdict).hints == ("a", "bb", "ccc")


@pytest.mark.parametrize(
    ("method", "lr", "passes"),
    [("rl", 1e-4, 1), ("opd", 1e-4, 1), ("combine", 2e-4, 4), ("topk_select", 2e-4, 4)],
)
def test_a_method_brings_its_defaults_however_it_is_chosen(method, lr, passes):
    for choice in (method, f"train.method={method}"):
        train = load_config([choice]).train
        assert (train.lr, train.passes) == (lr, passes)
        assert load_config([choice, "train.passes=7"]).train.passes == 7


def test_the_default_method_brings_its_defaults_unasked():
    assert TrainConfig(quantize="none") == load_config(["distill", "model.device=cpu"]).train


def test_every_method_has_a_config():
    assert {path.stem for path in (CONFIGS / "methods").iterdir()} == set(METHODS)


def test_no_other_file_of_the_trainer_or_the_scorer_names_a_method():
    files = {path for stage in ("training", "scoring") for path in (ROOT / "openclaw" / stage).rglob("*.py")}
    for path in files - set((ROOT / "openclaw/training/methods").iterdir()):
        constants = {
            node.value for node in ast.walk(ast.parse(path.read_text())) if type(node) is ast.Constant
        }
        assert not constants & set(METHODS), path


def test_nothing_outside_the_methods_compares_with_a_methods_name():
    files = {path for folder in ("openclaw", "tasks", "flows") for path in (ROOT / folder).rglob("*.py")}
    for path in files - set((ROOT / "openclaw/training/methods").iterdir()):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare | ast.MatchValue):
                compared = {part.value for part in ast.walk(node) if type(part) is ast.Constant}
                assert not compared & set(METHODS), f"{path}:{node.lineno}"


NEW_METHOD = """
from openclaw.training.batch import Signal
from openclaw.training.losses import LossOutputs
from openclaw.training.methods import Method

class Imitate(Method):
    defaults = {"passes": 3}
    uses_hints = False

    def signal(self, verdict):
        return Signal(reward=max(verdict.reward, 0.0))

    def loss(self, x, config):
        return LossOutputs(-x.sampled(x.policy_TV).sum(), {"imitated": x.reward})

METHOD = Imitate()
"""

USE_IT = """
import asyncio, json, sys
from openclaw.config import load_config
from openclaw.config.train import METHODS

for name in METHODS:
    load_config([name])
heavy = {"torch", "verl", "transformers", "tokenizers", "aiohttp", "pyarrow"} & sys.modules.keys()

from openclaw.training.replay import hosting, run

config = load_config(sys.argv[1:])
hosting.select(config)
report = asyncio.run(run.train(config, lambda _: None))
print(json.dumps([sorted(heavy), config.train.passes, config.train.traits.uses_hints, report]))
"""


def test_one_new_file_and_its_config_make_a_method_that_trains_and_reading_settings_stays_light(tmp_path):
    for folder in ("openclaw", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "openclaw/training/methods/imitate.py").write_text(NEW_METHOD)
    (tmp_path / "configs/methods/imitate.yaml").write_text("train:\n  method: imitate\n")
    write(tmp_path / "data/shards", [judged(0), judged(1, Verdict(0.5))])
    command = [sys.executable, "-c", USE_IT, *arguments(tmp_path / "data", "imitate")]
    output = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout
    heavy, passes, uses_hints, report = json.loads(output.splitlines()[-1])
    assert (heavy, passes, uses_hints) == ([], 3, False)
    assert (report["method"], report["metrics"]["imitated"]) == ("imitate", 0.5)
    assert (report["turns"]["trained"], report["turns"]["left_out"]) == (1, {"no_signal": 1})
