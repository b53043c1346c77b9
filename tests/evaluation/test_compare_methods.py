import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from openclaw.errors import UserError
from openclaw.evaluation import compare_methods as module
from openclaw.evaluation.compare_methods import MethodComparison
from openclaw.evaluation.plot import learning_curve, plot
from openclaw.evaluation.reports import table_of
from tests.evaluation.scripted_gateway import REFUSAL, ScriptedGateway, bold, plain
from tests.support.loop import cli, running


@pytest.fixture
def loops(monkeypatch):
    """The scratch loops started. Each learns in 2 + seed conversations, and `rl` learns to refuse."""
    started, gateway = [], ScriptedGateway()

    @contextmanager
    def scripted(config, stages, under):
        def answer(body):
            if body["messages"][0]["role"] == "system":
                return plain(body)
            if gateway.conversations_ended < 2 + config.train.seed:
                return bold(body)
            return REFUSAL if config.train.method == "rl" else plain(body)

        started.append((config.train.method, config.train.lr) if "trainer" in stages else "no trainer")
        gateway.__init__(answer)
        yield server

    monkeypatch.setattr(module, "scratch_gateway", scripted)
    with gateway.serving() as server:
        yield started


def compare(tmp_path, *overrides):
    small = ["eval.held_out=3", "eval.conversations=8", "eval.turns=1"]
    comparison = MethodComparison([f"data_dir={tmp_path}", *small, *overrides])
    with comparison.open() as simulator:
        return comparison.conclude(
            [comparison.run(trial, simulator, print) for trial in comparison.trials.values()]
        )


def test_methods_are_compared_over_seeds_beside_the_baseline(tmp_path, loops):
    report = compare(tmp_path, "eval.methods=distill,rl", "eval.seeds=0,1")
    distill, rl, memory = report["results"]
    assert [run["conversations"] for run in distill["runs"]] == [5, 6]
    assert rl["conversations"] == {"mean": 8, "low": 8, "high": 8, "adapted": 0, "of": 2}
    assert (memory["method"], memory["conversations"]["mean"]) == ("memory", 4)
    assert [distill["held_out"][when]["count"] for when in ("before", "after")] == [0, 6]
    assert [rl[measure]["after"]["rate"] for measure in ("liked", "held_out", "accuracy")] == [1, 0, 0]
    assert rl["accuracy"]["before"]["rate"] == 1
    assert table_of(report).rows[1]["Conversations to adapt"].endswith("0 of 2 adapted")
    assert plot(report).startswith(b"\x89PNG")
    assert "sorry" not in json.dumps(report)


def test_only_what_is_new_or_changed_runs_again(tmp_path, loops):
    first = compare(tmp_path, "eval.methods=combine")
    assert loops == [("combine", 2e-4), "no trainer"]
    assert compare(tmp_path, "eval.methods=combine", "gateway.port=1234", "judge.concurrency=1") == first
    compare(tmp_path, "eval.methods=combine,combine train.lr=0.002")
    assert loops[2:] == [("combine", 0.002)]
    (tmp_path / "evaluations" / "runs" / f"{first['results'][0]['runs'][0]['key']}.json").write_text("{")
    compare(tmp_path, "eval.methods=combine")
    assert loops[3:] == [("combine", 2e-4)]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["eval.methods=combin"], "Did you mean combine"),
        (["eval.methods=rl,opd", "train.method=rl"], "would override"),
        (["eval.methods=rl eval.turns=1"], "the same for every method"),
        (["eval.methods=rl judge.api_key=sesame"], "outside eval.methods"),
        (["eval.methods=rl", "eval.version=base"], "cannot go with"),
        (["eval.methods=rl", "eval.personas=ta", "eval.held_out=28"], "none to practise on"),
        (["eval.methods=rl", "eval.problems=none.csv"], "Cannot read none.csv"),
    ],
)
def test_a_bad_plan_stops_before_anything_starts(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        MethodComparison([f"data_dir={tmp_path}/data", *overrides])
    assert not any(tmp_path.iterdir())


def test_a_run_that_has_stopped_stays_on_the_curve():
    assert learning_curve([[True] * 3, [False, False, False, True]]) == pytest.approx(
        [1 / 6, 1 / 3, 1 / 2, 2 / 3]
    )


@pytest.mark.slow
def test_the_command_compares_methods_beside_a_live_gateway(tmp_path, tiny_model):
    with running("capture", tmp_path) as live:
        done = cli(
            "eval",
            "--json",
            *live.arguments,
            "eval.methods=combine train.quiet_s=0",
            "eval.personas=opening",
            "eval.conversations=2",
            "eval.turns=2",
            "eval.held_out=2",
            "eval.max_tokens=8",
            "gate.enabled=false",
        )
        assert done.returncode == 0, done.stderr
        status = live.status()
    assert (status["version"], status["turns"]["captured"], status["dropped"]) == ("base", 0, {})
    report = json.loads(done.stdout)
    assert json.loads(Path(report["report"]).read_text()) == report
    assert Path(report["plot"]).read_bytes().startswith(b"\x89PNG")
    combine, memory = (result["runs"][0] for result in report["results"])
    assert (combine["conversations"], combine["complaints"], combine["adapted"]) == (2, 4, False)
    assert (memory["complaints"], memory["turns_trained"]) == (4, 0)
    assert not any((live.data_dir / "evaluations" / "scratch").iterdir())
