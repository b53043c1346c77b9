"""The trainer in this process, against a real gateway and engine. Verdicts come from /v1/feedback.

The method is `opd` unless a test names another. `test_lessons.py` has the default method.
"""

import asyncio
import errno
import itertools
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from openclaw.config import load_config
from openclaw.engine.builtin.engine import Engine
from openclaw.engine.client import EngineClient
from openclaw.engine.protocol import completion_body
from openclaw.engine.router.client import warm_up
from openclaw.errors import UserError
from openclaw.records import BASE, OWNER_NAME, Check, Draft, Exclusion, Sampling
from openclaw.store import Store
from openclaw.store.forgetting import forget
from openclaw.store.versions import Versions
from openclaw.training import turn_loop
from openclaw.training.backends.base import Checkpoint
from openclaw.training.backends.local import LocalBackend
from openclaw.training.loop import Trainer
from openclaw.training.turn_loop import TurnTrainer
from tests.support.engines import serving
from tests.support.loop import cli, running
from tests.support.turns import add_judged, make_turn
from tests.support.waiting import eventually

SETTINGS = [
    "opd",
    "train.quiet_s=0",
    "train.lr=3e-3",
    "train.passes=2",
    "gate.enabled=false",
    "retention.versions=100",
]
QUESTION = {"messages": [{"role": "user", "content": "How do I boil an egg?"}], "max_tokens": 6}


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    with running("capture", tmp_path_factory.mktemp("trainer"), "opd", "model.device=cpu") as loop:
        yield loop


@pytest.fixture
def store(loop):
    store = Store(loop.data_dir)
    store.turns.exclude(store.turns.ready(100), Exclusion.NO_SIGNAL)
    return store


@contextmanager
def trainer(loop, store, *overrides):
    """Yields the trainer, and a function that runs one of its coroutines."""
    with asyncio.Runner() as runner, store.processes.hold("trainer"):
        made = Trainer(load_config([*loop.arguments, *SETTINGS, *overrides]), store)
        runner.run(made.open())
        try:
            yield made, runner.run
        finally:
            runner.run(made.close())


def ask(loop, **fields):
    return loop.http.post(
        "/v1/chat/completions", json={"model": "openclaw-rl"} | QUESTION | fields
    ).raise_for_status()


def rate(loop, store, score=-1, text="Be brief.", **fields):
    """Have a reply rated, and wait until its turn is ready."""
    ready = store.turns.counts().ready
    reply = ask(loop, **fields)
    feedback = {"id": reply.json()["id"], "score": score} | ({"text": text} if text else {})
    loop.http.post("/v1/feedback", json=feedback).raise_for_status()
    eventually(lambda: store.turns.counts().ready > ready)


def excluded(store, reason):
    return store.turns.counts().excluded.get(reason, 0)


def folders(store):
    return {path.name for path in (store.data_dir / "versions").iterdir()}


@contextmanager
def chat_load(loop, clients=2):
    """Yields a list that fills with replies. A failed request raises on the way out."""
    replies, stop = [], threading.Event()

    def chat():
        while not stop.is_set():
            replies.append(ask(loop, session_id="load"))

    with ThreadPoolExecutor(clients) as pool:
        running_clients = [pool.submit(chat) for _ in range(clients)]
        try:
            yield replies
        finally:
            stop.set()
        for client in running_clients:
            client.result()


def test_a_new_version_reads_a_long_conversation_before_it_serves(loop, store, monkeypatch):
    warmed = []

    async def watched(store, name):
        await warm_up(store, name)
        warmed.append((name, store.versions.current()))

    monkeypatch.setattr(turn_loop, "warm_up", watched)
    parent = store.versions.current()
    rate(loop, store, messages=[{"role": "user", "content": "word " * 1100}], temperature=0)
    [turn] = [each.turn for each in store.turns.ready(9)]
    with trainer(loop, store) as (made, run):
        run(made.step())
        version = store.versions.current()
        assert warmed == [(version, parent)]
        engine = EngineClient(store.processes.find("engine"))
        body = completion_body(version, turn.prompt_ids, Sampling(1)) | {"cache_salt": OWNER_NAME}
        usage = run(engine.complete(body))["usage"]
        run(engine.close())
    assert usage["prompt_tokens_details"]["cached_tokens"] > 1100


@pytest.mark.parametrize("method", ["rl", "opd", "combine", "topk_select"])
def test_a_step_publishes_a_version_that_then_serves(loop, store, method):
    parent, trained = store.versions.current(), store.turns.counts().trained
    rate(loop, store, temperature=0)
    rate(loop, store, temperature=1.3, top_p=0.5)
    with trainer(loop, store, f"train.method={method}") as (made, run):
        assert loop.status()["trainer"]["busy"]
        assert run(made.step())
        assert not run(made.step())
        assert not loop.status()["trainer"]["busy"]
    version = store.versions.get(store.versions.current())
    assert (version.parent, version.method, version.turns) == (parent, method, 2)
    assert version.metrics["sampler_gap"] < 1e-4
    assert store.turns.counts().trained == trained + 2
    assert ask(loop).headers["X-OpenClaw-Version"] == version.name


def test_a_taught_lesson_is_shown_to_the_teacher_as_to_the_model_and_never_trained(
    loop, store, codec, monkeypatch
):
    seen, begin = [], LocalBackend.begin
    monkeypatch.setattr(
        LocalBackend, "begin", lambda self, samples, rate: seen.extend(samples) or begin(self, samples, rate)
    )
    lesson = store.lessons.add(Draft("Call me Captain."))
    with trainer(loop, store) as (made, run):
        assert not run(made.step()) and not loop.status()["trainer"]["busy"]
        rate(loop, store, text="From now on, never use emojis.")
        eventually(lambda: not store.lesson_queue.waiting())
        assert store.lessons.all() == [lesson]
        store.lessons.drop(lesson.id)  # what counts is that the turn was shown it
        assert run(made.step())
    [sample] = seen
    for ids in (sample.prompt_ids, *sample.teacher_prompts):
        assert "How do I boil an egg?\n\nCall me Captain." in codec.decode(ids)
    version = store.versions.get(store.versions.current())
    assert version.metrics["sampler_gap"] < 1e-4 and not store.lessons.held_by(version.name)


def test_a_step_that_used_a_forgotten_turn_publishes_nothing(loop, store, monkeypatch):
    async def forget_meanwhile(*_):
        forget(store, session_id="forgotten")
        return []

    parent, before = store.versions.current(), folders(store)
    rate(loop, store, session_id="forgotten")
    rate(loop, store)
    with trainer(loop, store) as (made, run):
        monkeypatch.setattr(TurnTrainer, "_examine", forget_meanwhile)
        run(made.step())
    assert (store.versions.current(), folders(store), store.turns.counts().ready) == (parent, before, 1)


def test_a_correction_trains_at_once_unless_a_batch_size_is_set(loop, store):
    rate(loop, store, score=1, text=None)
    with trainer(loop, store, "combine", "train.quiet_s=600") as (made, run):
        assert not run(made.step())
    rate(loop, store, text="Use metric units.")
    with trainer(loop, store, "combine", "train.quiet_s=600", "train.batch_size=3") as (made, run):
        assert not run(made.step())
    with trainer(loop, store, "combine", "train.quiet_s=600") as (made, run):
        assert loop.status()["trainer"]["busy"]
        assert run(made.step())
    assert store.versions.get(store.versions.current()).turns == 2


def updates(store):
    """How many the current version's optimizer has made."""
    state = Checkpoint.load(store.versions.folder(store.versions.current()), load_config())
    return {value.item() for name, value in state.optimizer.items() if name.endswith("/step")}.pop()


def test_a_new_trainer_goes_on_with_the_optimizer_state(loop, store):
    counts = []
    for _ in range(2):
        rate(loop, store)
        with trainer(loop, store, "train.passes=3") as (made, run):
            run(made.step())
        counts.append(updates(store))
    assert counts[1] == counts[0] + 3


def test_what_the_gate_rejects_never_serves_and_leaves_the_optimizer_as_it_was(loop, store, monkeypatch):
    rate(loop, store)
    with trainer(loop, store, "gate.enabled=true", "gate.max_drift=1e-6") as (made, run):
        with monkeypatch.context() as patch:
            patch.setattr(made._gate, "_config", load_config([*loop.arguments, *SETTINGS]))
            run(made.step())
        parent, before = store.versions.current(), updates(store)
        rate(loop, store)
        run(made.step())
        (rejected,) = store.versions.all(1)
        assert (rejected.standing, rejected.name in folders(store)) == ("rejected", False)
        assert "gate.max_drift" in loop.status()["trainer"]["last_step"]
        assert ask(loop).headers["X-OpenClaw-Version"] == parent

        monkeypatch.setattr(made._gate, "_config", load_config([*loop.arguments, *SETTINGS]))
        rate(loop, store)
        run(made.step())
    assert (store.versions.get(store.versions.current()).parent, updates(store)) == (parent, before + 2)


def test_a_rollback_serves_at_once_and_a_pause_keeps_turns_waiting(loop, store):
    with trainer(loop, store) as (made, run):
        for _ in range(2):
            older = store.versions.current()
            rate(loop, store)
            run(made.step())
        assert cli("rollback", *loop.arguments).returncode == 0
        assert ask(loop).headers["X-OpenClaw-Version"] == older
        before = updates(store)

        loop.http.post("/api/pause").raise_for_status()
        rate(loop, store)
        assert not run(made.step())
        loop.http.post("/api/resume").raise_for_status()
        assert run(made.step())
    assert (store.versions.get(store.versions.current()).parent, updates(store)) == (older, before + 2)


def test_a_step_that_a_pause_overtakes_keeps_its_turns_even_if_the_gate_objects(loop, store, monkeypatch):
    async def pause_and_object(*_):
        store.versions.set_paused(True)
        return [Check("drift", False, "it drifted")]

    parent, before = store.versions.current(), folders(store)
    rate(loop, store)
    with trainer(loop, store) as (made, run):
        monkeypatch.setattr(TurnTrainer, "_examine", pause_and_object)
        run(made.step())
    store.versions.set_paused(False)
    assert (store.versions.current(), store.turns.counts().ready, folders(store)) == (parent, 1, before)


def test_a_candidate_passes_the_gate_on_its_way_into_the_running_loop(loop, store, tmp_path):
    rate(loop, store)
    with trainer(loop, store) as (made, run):
        run(made.step())
    folder = shutil.copytree(store.versions.folder(store.versions.current()), tmp_path / "copied")
    manifest = folder / "version.json"
    manifest.write_text(manifest.read_text().replace(store.versions.current(), "v7-abc"))

    assert "train.lora.rank=16" in cli("promote", folder, *loop.arguments, "train.lora.rank=4").stderr
    refused = cli("promote", folder, *loop.arguments, "gate.max_drift=1e-6")
    assert refused.returncode == 1
    assert "The gate rejected v7-abc" in refused.stderr
    assert cli("promote", "v7-abc", *loop.arguments, "gate.enabled=false").returncode == 0
    assert ask(loop).headers["X-OpenClaw-Version"] == "v7-abc"


def test_20_cycles_of_sleep_train_and_wake_fail_no_request_and_mix_no_versions(loop, store, tiny_model):
    with (
        trainer(loop, store, "engine.sleep=true", "train.passes=1") as (made, run),
        chat_load(loop) as replies,
    ):
        published = len(store.versions.all())
        for _ in range(20):
            rate(loop, store)
            assert run(made.step())
    assert len(store.versions.all()) == published + 20
    assert len({reply.headers["X-OpenClaw-Version"] for reply in replies}) > 10
    assert not loop.status()["dropped"]

    store.sessions.close("load")
    store.shards.seal()
    ids = [id_ for (id_,) in store.ledger.execute("SELECT turn_id FROM turns WHERE session_id = 'load'")]
    turns = sorted((row.turn for row in store.reader.judged(ids)), key=lambda turn: turn.policy_version)
    assert len(turns) == len(replies)
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    for version, own in itertools.groupby(turns, lambda turn: turn.policy_version):
        adapted = (
            None if version == BASE else PeftModel.from_pretrained(model, store.versions.folder(version))
        )
        for turn in own:
            with torch.no_grad():
                ids = torch.tensor([turn.prompt_ids + turn.response_ids[:-1]])
                logprobs = model(ids, logits_to_keep=len(turn.response_ids)).logits[0].log_softmax(-1)
            expected = logprobs[range(len(logprobs)), turn.response_ids].tolist()
            assert turn.response_logprobs == pytest.approx(expected, abs=1e-3)
        model = adapted.unload() if adapted else model


def test_non_finite_steps_change_nothing_and_three_raise_an_alert(loop, store):
    version, before = store.versions.current(), folders(store)
    with trainer(loop, store, "rl") as (made, run):
        for _ in range(3):
            assert "trainer_rejections" not in store.health.alerts()
            add_judged(
                store, make_turn(policy_version=version), reward=3e38
            )  # the sum over two tokens overflows
            run(made.step())
        assert (store.versions.current(), folders(store)) == (version, before)
        assert excluded(store, "non_finite") == 3
        assert "not finite" in loop.status()["alerts"]["trainer_rejections"]

        rate(loop, store)
        run(made.step())
    assert store.versions.get(store.versions.current()).metrics["sampler_gap"] < 1e-4
    assert "trainer_rejections" not in store.health.alerts()


@pytest.mark.parametrize("limit", [0.001, 0.5])
def test_an_adapter_that_the_engine_ignores_is_never_promoted(loop, store, monkeypatch, limit):
    save = Checkpoint.save

    def save_with_no_effect(state, folder):
        save(replace(state, weights={name: 0 * value for name, value in state.weights.items()}), folder)

    monkeypatch.setattr(Checkpoint, "save", save_with_no_effect)
    version, before, rejected = store.versions.current(), folders(store), excluded(store, "rejected")
    rate(loop, store)
    with trainer(loop, store, f"train.max_gap={limit}") as (made, run):
        run(made.step())
    assert (store.versions.current(), folders(store)) == (version, before)
    assert excluded(store, "rejected") == rejected + 1
    assert "the engine" in loop.status()["trainer"]["last_step"]


def test_a_sampler_that_disagrees_stops_training_and_loses_no_turn(loop, store):
    version = store.versions.current()
    add_judged(store, make_turn(policy_version=version), hints=["Be brief."])

    async def until_halted():
        task = asyncio.create_task(made.run())
        await asyncio.to_thread(eventually, lambda: loop.status()["trainer"]["phase"] == "halted")
        task.cancel()

    with trainer(loop, store) as (made, run):
        run(until_halted())
    assert "differ from the engine's" in loop.status()["alerts"]["trainer_halted"]
    assert (store.versions.current(), store.turns.counts().ready) == (version, 1)


def test_a_step_that_fails_at_its_commit_is_applied_once_by_the_retry(loop, store, monkeypatch):
    publish = Versions.publish

    def fail_before_the_commit(*arguments):
        publish(*arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    parent, before = store.versions.current(), folders(store)
    rate(loop, store)
    with trainer(loop, store) as (made, run):
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(Versions, "publish", fail_before_the_commit)
            run(made.step())
        assert (store.versions.current(), store.turns.counts().ready, folders(store)) == (parent, 1, before)
        assert run(made.step())
        assert not run(made.step())
    assert store.versions.get(store.versions.current()).parent == parent


@pytest.mark.parametrize(
    ("overrides", "rating", "reason"),
    [
        (["train.max_tokens=20"], {}, "too_long"),
        ([], {"text": None}, "no_signal"),
        ([], {"score": 1, "text": None}, "no_signal"),
    ],
)
def test_a_turn_that_cannot_teach_publishes_nothing_and_says_why(loop, store, overrides, rating, reason):
    version, before = store.versions.current(), excluded(store, reason)
    rate(loop, store, **rating)
    with trainer(loop, store, *overrides) as (made, run):
        run(made.step())
    assert (store.versions.current(), loop.status()["turns"]["excluded"][reason]) == (version, before + 1)


def test_an_old_turn_trains_with_importance_weights_until_the_limit(loop, store):
    rate(loop, store)
    (judged,) = store.turns.ready(1)
    with trainer(loop, store, "combine", "train.lr=3e-3", "train.max_staleness=1") as (made, run):
        run(made.step())
        add_judged(store, replace(judged.turn, turn_id="one behind"))
        run(made.step())
        metrics = store.versions.get(store.versions.current()).metrics
        assert metrics["staleness"] == 1
        assert metrics["importance_weight"] != pytest.approx(1, abs=1e-3)
        add_judged(store, replace(judged.turn, turn_id="two behind"))
        assert not run(made.step())
    assert excluded(store, "stale") == 1


def test_an_external_teacher_scores_the_stored_ids_if_it_shares_the_tokenizer(loop, store):
    asked, spelling = [], ["words of another vocabulary"]

    def watched(routes):
        async def completions(body):
            asked.append(body["prompt"])
            answer = await routes["POST /v1/completions"](body)
            answer["choices"][0]["text"] = spelling.pop() if spelling else ""
            return answer

        return routes | {"POST /v1/completions": completions}

    rate(loop, store)
    (judged,) = store.turns.ready(1)
    teacher = Engine.load(load_config(loop.arguments).model)
    with serving(teacher, wrap=watched) as url, trainer(loop, store, f"teacher.url={url}") as (made, run):
        with pytest.raises(UserError, match="another tokenizer"):
            run(made.step())
        assert run(made.step())
    assert judged.turn.response_ids in [ids[-len(judged.turn.response_ids) :] for ids in asked]
    assert store.versions.get(store.versions.current()).metrics["grad_norm"] > 0


@pytest.fixture
def short_of_memory(monkeypatch):
    """Makes a step fail if `too_much(settings, samples)`, and notes what it holds when the engine wakes."""
    held, left_at_waking, begin, wake = weakref.WeakSet(), [], LocalBackend.begin, EngineClient.wake

    def install(too_much):
        def greedy_begin(self, samples, rate):
            if too_much(self._config, samples):
                held.add(activations := torch.zeros(1))
                raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {activations.nbytes}.")
            begin(self, samples, rate)

        monkeypatch.setattr(LocalBackend, "begin", greedy_begin)
        monkeypatch.setattr(EngineClient, "wake", lambda self: left_at_waking.append(len(held)) or wake(self))
        return left_at_waking

    return install


def test_a_step_that_runs_out_of_memory_frees_it_and_retries_smaller(loop, store, short_of_memory):
    left_at_waking = short_of_memory(lambda config, _: config.logit_chunk > 4)
    parent = store.versions.current()
    rate(loop, store)
    with trainer(loop, store, "engine.sleep=true") as (made, run), chat_load(loop):
        assert run(made.step())
    assert store.versions.get(store.versions.current()).parent == parent
    assert set(left_at_waking) == {0}


def test_a_turn_that_never_fits_is_left_out_and_the_others_train(loop, store, short_of_memory):
    short_of_memory(lambda _, samples: any(len(each.prompt_ids) > 1024 for each in samples))
    before = excluded(store, "too_long")
    rate(loop, store)
    rate(loop, store, messages=[{"role": "user", "content": "egg " * 1100}])
    with trainer(loop, store, "engine.sleep=true") as (made, run):
        run(made.step())
        assert "did not fit in memory" in loop.status()["trainer"]["last_step"]
        assert run(made.step())
    assert (excluded(store, "too_long"), store.turns.counts().ready) == (before + 1, 0)


def test_when_nothing_fits_the_turns_wait_and_chat_goes_on(loop, store, short_of_memory):
    left_at_waking = short_of_memory(lambda *_: True)
    rate(loop, store)
    with trainer(loop, store, "engine.sleep=true") as (made, run):
        with pytest.raises(UserError, match=r"ran out of memory. Lower train.max_tokens"):
            run(made.step())
        assert ask(loop).is_success
    assert (set(left_at_waking), store.turns.counts().ready) == ({0}, 1)


def test_no_turn_is_blamed_when_another_program_has_the_gpu(loop, store, monkeypatch):
    def taken(_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    rate(loop, store, messages=[{"role": "user", "content": "egg " * 1100}])
    with trainer(loop, store, "engine.sleep=true") as (made, run):
        monkeypatch.setattr(LocalBackend, "acquire_gpu", taken)
        with pytest.raises(UserError, match="End other programs"):
            run(made.step())
    assert ask(loop).is_success and store.turns.counts().ready == 1


@pytest.mark.parametrize("skipped", ["", "k_proj", "nothing"], ids=["all layers", "one kind", "none"])
def test_in_low_precision_an_engine_that_skips_layers_is_found_before_any_step(
    loop, store, monkeypatch, skipped
):
    save = Checkpoint.save

    def save_as_it_is_served(state, folder):
        weights = {name: value * (skipped not in name) for name, value in state.weights.items()}
        save(replace(state, weights=weights), folder)

    monkeypatch.setattr(Checkpoint, "save", save_as_it_is_served)
    before = folders(store)
    outcome = nullcontext() if skipped == "nothing" else pytest.raises(UserError, match="cannot serve")
    with trainer(loop, store, "model.dtype=bfloat16", "engine.kind=vllm") as (made, run), outcome:
        assert not run(made.step())
    assert folders(store) == before


def test_the_trainer_can_say_that_it_is_starting_before_it_has_imported_torch():
    script = "import sys; from openclaw.config import Config; from openclaw.training import status; "
    script += "Config().train.traits; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
