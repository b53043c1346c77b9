"""`train.weights=full` with a real gateway and two engines. The model's head is tied to its embedding."""

import json
import shutil

import pytest
import torch

from openclaw.errors import UserError
from openclaw.gate.promote import adopt
from openclaw.model.merging import read_weights
from openclaw.records import BASE, Draft
from openclaw.store import Store
from openclaw.store.people import People
from openclaw.store.version_files import write_manifest
from openclaw.store.versions import FULL_VERSIONS
from tests.engine.reference import reply_logprobs
from tests.support.engines import vllm_python
from tests.support.loop import cli, running
from tests.training.test_lessons import SMALL
from tests.training.test_loop import ask, chat_load, folders, rate, trainer

FULL = "train.weights=full", "model.device=cpu", "model.max_context=1024"
ENGINES = [pytest.param("builtin", marks=pytest.mark.slow), pytest.param("vllm", marks=pytest.mark.thorough)]


@pytest.fixture(scope="module", params=ENGINES)
def loop(request, tmp_path_factory):
    engine = [f"engine.python={vllm_python()}"] if request.param == "vllm" else []
    with running("capture", tmp_path_factory.mktemp("full"), "opd", *FULL, *engine) as loop:
        yield loop


@pytest.fixture
def store(loop):
    return Store(loop.data_dir)


def assert_sampled_by_their_versions(store, tiny_model, session_id):
    store.sessions.close(session_id)
    store.shards.seal()
    rows = store.ledger.execute("SELECT turn_id FROM turns WHERE session_id = ?", session_id)
    turns = [row.turn for row in store.reader.judged([id_ for (id_,) in rows])]
    for turn in turns:
        folder = tiny_model if turn.policy_version == BASE else store.versions.folder(turn.policy_version)
        expected = reply_logprobs(folder, turn.prompt_ids, turn.response_ids)
        assert turn.response_logprobs == pytest.approx(expected, abs=1e-3)
    return {turn.policy_version for turn in turns}


def test_each_method_publishes_under_load_and_no_reply_mixes_versions(loop, store, tiny_model):
    published = []
    with chat_load(loop, clients=1) as replies:
        for method in ("rl", "opd", "combine", "topk_select"):
            rate(loop, store)
            with trainer(loop, store, f"train.method={method}", "retention.full_gb=1") as (made, run):
                assert run(made.step())
            published.append(store.versions.get(store.versions.current()))
            assert ask(loop, session_id="load").headers["X-OpenClaw-Version"] == published[-1].name
    assert [version.method for version in published] == ["rl", "opd", "combine", "topk_select"]
    assert max(version.metrics["sampler_gap"] for version in published) < 1e-4
    assert replies and len(assert_sampled_by_their_versions(store, tiny_model, "load")) == 5

    base, trained = read_weights(tiny_model), read_weights(store.versions.folder(published[-1].name))
    assert base.keys() == trained.keys() and "model.embed_tokens.weight" in base
    assert not any(torch.equal(base[name], trained[name]) for name in base)


def test_old_versions_make_room_and_a_rollback_serves_the_one_before(loop, store, tiny_model):
    with trainer(loop, store) as (made, run):
        for _ in range(2):
            older = store.versions.current()
            rate(loop, store)
            assert run(made.step())
    assert len(folders(store)) < FULL_VERSIONS
    assert cli("rollback", *loop.arguments).returncode == 0
    ask(loop, session_id="rolled back")
    assert assert_sampled_by_their_versions(store, tiny_model, "rolled back") == {older}


def test_the_gate_examines_a_candidate_beside_the_base_and_rejects_it(loop, store):
    current, before = store.versions.current(), folders(store)
    rate(loop, store)
    with trainer(loop, store, "gate.enabled=true", "gate.max_drift=1e-6") as (made, run):
        run(made.step())
    assert "gate.max_drift" in loop.status()["trainer"]["last_step"]
    assert (ask(loop).headers["X-OpenClaw-Version"], folders(store)) == (current, before)


def test_a_replay_is_promoted_and_exported(loop, store, tiny_model, tmp_path):
    rate(loop, store)
    store.shards.seal()
    done = cli("replay", "--json", *loop.arguments, "train.lr=1e-3")
    assert done.returncode == 0, done.stdout + done.stderr
    name = json.loads(done.stdout)["version"]
    with trainer(loop, store) as (made, run):  # the budget keeps its place
        for _ in range(3):
            rate(loop, store)
            assert run(made.step())
    assert cli("promote", name, *loop.arguments, "gate.enabled=false").returncode == 0
    ask(loop, session_id="replayed")
    assert assert_sampled_by_their_versions(store, tiny_model, "replayed") == {name}

    assert cli("export", "model", tmp_path / "model", *loop.arguments).returncode == 0
    torch.testing.assert_close(read_weights(tmp_path / "model"), read_weights(store.versions.folder(name)))
    assert "export model" in cli("export", "adapter", tmp_path / "adapter", *loop.arguments).stderr


def test_another_models_checkpoint_is_not_adopted(store, tmp_path):
    folder = shutil.copytree(store.versions.folder(store.versions.current()), tmp_path / "copy")
    write_manifest(folder, "v7-abc", BASE, "another/model")
    with pytest.raises(UserError, match="trained from another/model"):
        adopt(store, folder)


def test_a_lesson_is_learned_and_dropped(loop, store):
    store.versions.promote(BASE)
    lesson = store.lessons.add(Draft('Start every answer with "Ahoy".'))
    with trainer(loop, store, "train.method=distill", *SMALL) as (made, run):
        assert run(made.step())
        assert store.lessons.held_by(store.versions.current()) == {lesson.id}
        assert ask(loop).headers["X-OpenClaw-Version"] != BASE
        store.lessons.drop(lesson.id)
        run(made.step())
    assert ask(loop).headers["X-OpenClaw-Version"] == BASE


def test_no_person_is_added_meanwhile(store):
    with pytest.raises(UserError, match="one person's"):
        People(store).add("sam")
