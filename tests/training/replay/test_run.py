import asyncio
import shutil
from dataclasses import replace
from math import nan

import pytest

from openclaw.engine.client import EngineError
from openclaw.engine.probe import ProbeScores
from openclaw.errors import UserError
from openclaw.records import BASE, MALFORMED_CALL, Exclusion, Source, Standing, Verdict, Version
from openclaw.scoring import rejudge as rejudging
from openclaw.store import Store
from openclaw.store.forgetting import forget
from openclaw.store.people import People
from openclaw.store.replay_work import ReplayWork
from openclaw.training.replay import base, hosting, run
from openclaw.training.step import open_backend
from tests.scoring.scripted_judge import refusal, scripted_judge
from tests.support.turns import add_judged
from tests.training.replay.stored import judged, replay, settings, tensors, write

pytestmark = pytest.mark.usefixtures("one_codec")

TWICE = "replay.epochs=2"
PRAISE = Verdict(1.0, source=Source.FEEDBACK)


def five_turns():
    return [judged(0), judged(1), judged(2, PRAISE, revision=1), judged(3), judged(4)]


def interrupt_at(done):
    def progress(at):
        if at["done"] >= done:
            raise KeyboardInterrupt

    return progress


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    config = settings(tmp_path_factory.mktemp("reference"), TWICE)
    write(config.data_dir / "shards", five_turns())
    result = replay(config)
    return result, tensors(config, result)


def test_the_adapter_follows_from_the_seed_and_the_turns_not_the_files(reference, tmp_path):
    turns = five_turns()
    copy = write(tmp_path / "copy", [turns[4], turns[2]], [judged(2), turns[0]], turns[3::-2], turns[:1])
    config = settings(tmp_path / "data", TWICE, f"replay.shards={copy}")
    result = replay(config)
    assert tensors(config, result) == reference[1]
    assert result["turns"] == {"stored": 5, "trained": 5, "left_out": {}, "duplicates": 2}
    for other in ("train.seed=1", "replay.shuffle=false"):
        config = settings(tmp_path / "data", TWICE, f"replay.shards={copy}", other)
        assert tensors(config, replay(config)) != reference[1]


def test_a_replay_for_a_person_uses_their_turns_and_their_store_alone(reference, store):
    people = People(store)
    second = people.store(people.add("second")[0])
    write(store.shards.folder, [judged(7)])
    theirs = [replace(each, turn=replace(each.turn, profile="second")) for each in five_turns()]
    write(second.shards.folder, theirs, [judged(8)])
    config = settings(store.data_dir, TWICE, "replay.person=second")
    result = replay(config)
    assert tensors(settings(second.data_dir), result) == reference[1]
    assert result["turns"]["left_out"] == {"person": 1}
    assert not store.versions.all() and not (store.data_dir / "replay").exists()

    with pytest.raises(UserError, match=r"has stopped|no person 'second'"):
        replay(config, lambda _: people.several() and people.remove("second"))
    assert not list(people.folder.glob("*/*"))


def test_an_interrupted_replay_goes_on_to_the_same_adapter(reference, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_COMMIT_SHARE", 1)
    config = settings(tmp_path, TWICE)
    write(tmp_path / "shards", five_turns())
    for done in (2, 5, 10):  # within an epoch, between two, and after the last step
        with pytest.raises(KeyboardInterrupt):
            replay(config, interrupt_at(done))
        write(tmp_path / "shards" / "later", [judged(9)])
    seen = []
    result = replay(config, seen.append)
    assert [at["done"] for at in seen] == [10]
    assert tensors(config, result) == reference[1]
    assert result == reference[0] | {"version": result["version"]}
    assert not any((tmp_path / "replay").iterdir())


def test_the_result_is_one_candidate_however_often_the_end_is_retried(store, monkeypatch):
    ids = [add_judged(store, judged(n).turn, hints=["Be brief."]).turn_id for n in range(3)]
    config, before = settings(store.data_dir), store.turns.counts()
    with store.processes.hold("trainer"):
        hosting.select(config)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(type(store.versions), "add", lambda *_: 1 / 0)
            asyncio.run(run.train(config, lambda _: None))
        first = asyncio.run(run.train(config, lambda _: None, flow_run="the-run"))
        assert replay(config) == first
    [version] = store.versions.all()
    assert (version.standing, version.origin, version.flow_run) == (Standing.CANDIDATE, "replay", "the-run")
    assert (version.name, version.parent, version.depth, version.turns) == (first["version"], BASE, 2, 3)
    assert [path.name for path in (store.data_dir / "versions").iterdir()] == [version.name]
    assert all(store.versions.taught_by([turn_id]) == [version.name] for turn_id in ids)
    assert (store.versions.current(), store.turns.counts()) == (BASE, before)
    assert store.health.counts("replay") == {"turns": 3}
    scores = ProbeScores.load(store.versions.folder(version.name))
    assert scores.trained != scores.base


def test_starting_from_a_version_carries_its_optimizer_on(store):
    write(store.shards.folder, [judged(0), judged(1)])
    whole, half = (settings(store.data_dir, "replay.shuffle=false", f"replay.epochs={n}") for n in (2, 1))
    first = replay(half)["version"]
    second = replay(settings(store.data_dir, "replay.shuffle=false", f"replay.start={first}"))
    assert tensors(half, second) == tensors(whole, replay(whole))
    assert (store.versions.get(second["version"]).parent, store.versions.depth(second["version"])) == (
        first,
        2,
    )
    with pytest.raises(UserError, match="no version 'v1-typo'"):
        replay(settings(store.data_dir, "replay.start=v1-typo"))


@pytest.mark.parametrize("method", ["rl", "opd", "combine", "topk_select"])
def test_each_method_takes_its_own_turns_however_stale(store, method):
    long = judged(3, prompt_ids=[5] * 600)
    write(store.shards.folder, [judged(0), judged(1, Verdict(1.0)), judged(2, Verdict(-1.0)), long])
    limits = "train.batch_size=4", "train.max_staleness=0", "train.max_tokens=500"
    result = replay(settings(store.data_dir, method, *limits))
    no_signal = {"no_signal": 2} if method == "opd" else {}
    assert result["turns"]["left_out"] == no_signal | {"too_long": 1}
    assert result["turns"]["trained"] + sum(result["turns"]["left_out"].values()) == 4
    assert result["metrics"]["grad_norm"] > 0
    assert 0 < result["metrics"]["importance_weight"] != 1


def test_approval_alone_is_nothing_for_opd_to_train_on(store):
    write(store.shards.folder, [judged(0, Verdict(1.0))])
    with pytest.raises(UserError, match=r"nothing to train on.*no_signal 1"):
        replay(settings(store.data_dir, "opd"))
    assert not store.versions.all() and not any((store.data_dir / "replay").iterdir())


def test_a_step_that_is_not_finite_leaves_no_trace(store, tmp_path):
    broken = judged(1, response_logprobs=[nan, nan])
    results = []
    for name, turns in ("with", [judged(0), broken, judged(2)]), ("without", [judged(0), judged(2)]):
        copy = write(tmp_path / name, turns)
        config = settings(
            store.data_dir, "rl", "train.batch_size=1", "replay.shuffle=false", f"replay.shards={copy}"
        )
        results.append(replay(config))
    assert results[0]["turns"]["left_out"] == {"non_finite": 1}
    assert tensors(config, results[0]) == tensors(config, results[1])


def test_turns_of_the_base_must_agree_with_the_frozen_base(store):
    config = settings(store.data_dir, "train.batch_size=1", "replay.shuffle=false", "train.lr=0.01")
    turn = judged(1, policy_version=BASE, model="their/model").turn
    true = open_backend(config).score(turn.prompt_ids, turn.response_ids)

    def store_with(logprobs):
        write(
            store.shards.folder,
            [judged(0), replace(judged(1), turn=replace(turn, response_logprobs=logprobs))],
        )

    store_with(true)
    assert replay(config)["agreement"] == {"turns": 1, "gap": pytest.approx(0, abs=1e-5)}
    store_with([logprob - 0.01 for logprob in true])
    with pytest.raises(UserError, match=r"differ by 0\.0100 .* their/model"):
        replay(config)
    assert len(store.versions.all()) == 1


def test_turns_that_go_or_are_damaged_meanwhile_are_counted(store, tmp_path):
    copy = write(tmp_path / "copy", *([judged(n)] for n in range(4)))

    def meddle(at):
        if at["done"] == 0:
            (copy / "0.arrow").unlink()
            (copy / "1.arrow").write_bytes(b"damaged")
            (copy / "2.arrow").rename(copy / "compacted.arrow")

    result = replay(settings(store.data_dir, f"replay.shards={copy}"), meddle)
    assert (result["turns"]["trained"], result["turns"]["left_out"]) == (2, {"corrupt": 1, "gone": 1})
    assert list(result["corrupt_shards"]) == [str(copy / "1.arrow")]


@pytest.mark.parametrize("done", [2, 4])
def test_forgetting_stops_a_replay_and_the_next_starts_afresh(store, done):
    for number in range(4):
        add_judged(store, judged(number, session_id=f"s{number}").turn, hints=["Be brief."])
    config = settings(store.data_dir)
    with pytest.raises(UserError, match="work files were deleted"):
        replay(config, lambda at: at["done"] == done and forget(store, session_id="s0"))
    assert not store.versions.all() and not list(store.data_dir.glob("replay/*"))
    assert replay(config)["turns"] == {"stored": 3, "trained": 3, "left_out": {}, "duplicates": 0}


def teach(store, number):
    """Have the loop train on a correction, as far as the ledger knows."""
    add_judged(store, judged(number).turn, hints=["Be brief."])
    version = Version(f"v{number}-loop", store.versions.current(), number, 0.0, "combine", 1, {})
    with store.versions.write(version.name, version.parent):
        pass
    store.versions.publish(version, store.turns.ready(1))


def reject(store, number):
    add_judged(store, judged(number).turn, hints=["Be brief."])
    store.turns.exclude(store.turns.ready(1), Exclusion.REJECTED)


def test_what_was_rolled_back_or_rejected_trains_only_if_asked_for(store):
    teach(store, 1)
    store.versions.rollback()
    reject(store, 2)
    config = settings(store.data_dir)
    with pytest.raises(UserError, match=r"withdrawn 2.*replay\.include_withdrawn=true"):
        replay(config)

    teach(store, 3)
    result = replay(config)
    assert (result["turns"]["trained"], result["turns"]["left_out"]) == (1, {"withdrawn": 2})
    assert result["version"] not in store.versions.taught_by(["turn-1", "turn-2"])
    assert replay(settings(store.data_dir, "replay.include_withdrawn=true"))["turns"]["trained"] == 3


@pytest.mark.parametrize("when", ["between two steps", "after the last step", "while interrupted"])
def test_a_rollback_stops_a_replay_and_the_next_starts_afresh(store, when):
    for number in range(2):
        add_judged(store, judged(number).turn, hints=["Be brief."])
    store.turns.exclude(store.turns.ready(2), Exclusion.STALE)
    teach(store, 2)
    config = settings(store.data_dir, "replay.shuffle=false")
    if when == "while interrupted":
        with pytest.raises(KeyboardInterrupt):
            replay(config, interrupt_at(2))
        store.versions.rollback()
    else:
        done = 2 if when == "between two steps" else 3
        with pytest.raises(UserError, match="rolled back after it began"):
            replay(config, lambda at: at["done"] == done and store.versions.rollback())
    assert [version.name for version in store.versions.all()] == ["v2-loop"]
    assert [folder.name for folder in (store.data_dir / "versions").iterdir()] == ["v2-loop"]
    seen = []
    assert replay(config, seen.append)["turns"]["left_out"] == {"withdrawn": 1}
    assert seen[0]["done"] == 0


@pytest.mark.parametrize(("status", "is_retried"), [(408, True), (429, True), (500, True), (400, False)])
def test_a_teacher_that_is_busy_or_failing_is_asked_again(monkeypatch, status, is_retried):
    monkeypatch.setattr(base, "_RETRY_S", 0)
    errors = [EngineError("No.", status=status)] * 2

    async def score():
        if errors:
            raise errors.pop()
        return "scores"

    if is_retried:
        assert asyncio.run(base.retry("teacher", score)) == "scores"
    else:
        with pytest.raises(UserError, match="The teacher failed"):
            asyncio.run(base.retry("teacher", score))
        assert len(errors) == 1


def test_another_judge_decides_but_not_over_the_person_or_the_parser(store, tmp_path, monkeypatch):
    monkeypatch.setattr(rejudging, "backoff_s", lambda *_: 0)
    standing = [judged(2, PRAISE), judged(3, MALFORMED_CALL)]
    copy = write(tmp_path / "copy", [judged(0, Verdict(0.0)), judged(1), *standing, judged(4)])
    content = (copy / "0.arrow").read_bytes()

    def second_opinion(asked):
        answers = {"Answer 0.": r"\boxed{-1}", "Answer 1.": r"\boxed{1}", "Answer 4.": "I cannot say."}
        return next(answer for text, answer in answers.items() if text in asked.prompt)

    async def judge_again():
        script = lambda asked: second_opinion(asked) if "Answer 0." in asked.prompt else refusal(401)  # noqa: E731
        async with scripted_judge(script) as server:
            judge = f"judge.url={server.url}/v1", "judge.model=m", "judge.concurrency=1", "judge.votes=1"
            config = settings(store.data_dir, "rl", f"replay.shards={copy}", "replay.rejudge=true", *judge)
            with pytest.raises(UserError, match="verdicts so far are kept"), hosting.replaying(config):
                hosting.select(config)
                await rejudging.rejudge(config, lambda _: None)
            server.script, server.asked = second_opinion, []
            assert hosting.select(config)["resumed"] and hosting.needs_judging(config)
            assert await rejudging.rejudge(config, lambda _: None) == {"judged": 2}
            assert not any(f"Answer {n}." in asked.prompt for asked in server.asked for n in (0, 2, 3))
            return config

    config = asyncio.run(judge_again())
    result = replay(config)
    assert result["turns"]["left_out"] == {"no_verdict": 1}
    assert (copy / "0.arrow").read_bytes() == content and not ReplayWork(config).folder.exists()

    shutil.rmtree(copy)
    write(copy, [judged(0, Verdict(-1.0)), judged(1, Verdict(1.0)), *standing])
    as_if_stored = settings(tmp_path / "other", "rl", f"replay.shards={copy}")
    assert tensors(config, result) == tensors(as_if_stored, replay(as_if_stored))
    assert Store(as_if_stored.data_dir).turns.counts().captured == 0
