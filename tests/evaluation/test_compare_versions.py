"""A real gateway and store, on an engine whose versions say what the test tells them to."""

import asyncio
import json

import pytest

from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.evaluation.compare_versions import ComparedVersion, VersionComparison
from openclaw.evaluation.reports import table_of
from openclaw.evaluation.servers import live_gateway
from openclaw.records import Draft
from openclaw.store import Store
from openclaw.store.people import People
from tasks.evaluate import publish
from tests.evaluation.scripted_gateway import ANSWERS, REFUSAL
from tests.gateway.harness import gateway_config, running
from tests.support.scripted_engine import ScriptedEngine
from tests.support.turns import publish_lessons


def compare(data_dir, *overrides):
    config = load_config([f"data_dir={data_dir}", "eval.held_out=6", *overrides])
    comparison = VersionComparison(config)
    with live_gateway(config) as server:
        marks = {
            each.version: asyncio.run(comparison.examine(server, each.version, print))
            for each in comparison.versions
        }
    return comparison.conclude(marks)


def test_a_persons_versions_are_compared_without_their_key_and_alert_only_them(
    tmp_path, tiny_model, monkeypatch
):
    def answer(body):
        prompt = engine.tokenizer.decode(body["prompt"])
        return (
            REFUSAL
            if bad in body["model"]
            else next(text for asked, text in ANSWERS.items() if asked in prompt)
        )

    engine = ScriptedEngine(tiny_model)
    with engine.serving() as url, running(gateway_config(tmp_path, tiny_model, url), engine) as gateway:
        people = People(gateway.store)
        theirs = people.store(people.add("second")[0])
        bad, engine.answer = publish_lessons(theirs), answer
        report = compare(tmp_path, "eval.person=second", f"model.name={tiny_model}")
    assert (report["version"], {each["than"] for each in report["worse"]}) == (bad, {"base"})
    assert "evaluation" in theirs.health.alerts() and "evaluation" not in gateway.store.health.alerts()
    artifacts = []
    monkeypatch.setattr("tasks.evaluate.create_table_artifact", lambda *_, key, **__: artifacts.append(key))
    kept = publish.fn(load_config([f"data_dir={tmp_path}", "eval.person=second"]), report)
    assert str(kept["report"]).startswith(str(theirs.data_dir)) and not artifacts


def test_the_alert_names_the_base_if_the_previous_version_is_as_bad(tmp_path, tiny_model):
    def answer(body):
        prompt = engine.tokenizer.decode(body["prompt"])
        return (
            REFUSAL
            if body["model"] in bad
            else next(text for asked, text in ANSWERS.items() if asked in prompt)
        )

    engine = ScriptedEngine(tiny_model)
    with engine.serving() as url, running(gateway_config(tmp_path, tiny_model, url), engine) as gateway:
        bad, engine.answer = (gateway.publish(), gateway.publish()), answer
        compare(tmp_path, "eval.personas=prose")
        assert "`openclaw-rl rollback base`" in gateway.status()["alerts"]["evaluation"]


def test_a_worse_live_version_raises_an_alert_that_a_better_one_clears(tmp_path, tiny_model):
    def answer(body):
        prompt = engine.tokenizer.decode(body["prompt"])
        return (
            REFUSAL
            if body["model"] == bad
            else next(text for asked, text in ANSWERS.items() if asked in prompt)
        )

    engine = ScriptedEngine(tiny_model)
    with engine.serving() as url, running(gateway_config(tmp_path, tiny_model, url), engine) as gateway:
        good, bad, engine.answer = gateway.publish(), gateway.publish(), answer

        report = compare(tmp_path, "eval.personas=prose")
        assert [(each["version"], each["role"]) for each in report["versions"]] == [
            (bad, "live"),
            (good, "previous"),
            ("base", "base"),
        ]
        assert {(each["measure"], each["than"]) for each in report["worse"]} == {
            (measure, than) for measure in ("accuracy", "answers", "persona:prose") for than in (good, "base")
        }
        assert "task accuracy 0 of 6, against 6" in gateway.status()["alerts"]["evaluation"]
        assert f"`openclaw-rl rollback {good}`" in gateway.status()["alerts"]["evaluation"]
        assert table_of(report).rows[0][f"{good} (previous)"] == "100%\n(61–100%)"
        assert "sorry" not in json.dumps(report)

        assert not compare(tmp_path, f"eval.version={good[:-2]}")["worse"]
        assert "evaluation" in gateway.status()["alerts"], "only a look at the live version may clear it"

        gateway.store.versions.promote(good)
        assert compare(tmp_path)["verdict"] == f"{good} is not clearly worse than base."
        status = gateway.status()
        assert "evaluation" not in status["alerts"]
        assert status["turns"]["captured"] == 0

        with pytest.raises(UserError, match="no version 'v9'"):
            compare(tmp_path, "eval.version=v9")


def test_planning_creates_no_data_dir(tmp_path):
    assert VersionComparison(load_config([f"data_dir={tmp_path}/new"])).versions == [
        ComparedVersion("base", "live")
    ]
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("has_its_note_back", [False, True])
def test_weights_that_lose_a_style_are_worse_unless_its_note_is_back(tmp_path, has_its_note_back):
    store = Store(tmp_path)
    lesson = store.lessons.add(Draft("No lists."))
    learned = publish_lessons(store, lesson)
    live = publish_lessons(store, lesson, with_notes=[lesson.id] * has_its_note_back)
    marks = {name: {"persona:prose": [name == learned] * 20} for name in ("base", learned, live)}
    report = VersionComparison(load_config([f"data_dir={tmp_path}"])).conclude(marks)
    assert bool(report["worse"]) != has_its_note_back
