"""`export model`, read back by Transformers. The tests with llama.cpp and vLLM are in `tests/clients`."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from openclaw.records import BASE, Draft, LessonKind
from openclaw.store import forgetting
from openclaw.store.people import People
from tests.support.exporting import load, logprobs, publish_adapter, tiny_granite
from tests.support.turns import add_judged, publish_lessons

IDS = list(range(1000, 1012))
CHAT = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_granite(tmp_path_factory.mktemp("models") / "granite")


@pytest.fixture
def export(run, store):
    return lambda *more, to="out": run("export", "model", to, f"data_dir={store.data_dir}", "--json", *more)


def effect_lost(store, base, name, folder="out"):
    """How far the export is from the adapter, as a share of how far the base is."""
    wanted = logprobs(load(base, store.versions.folder(name)), IDS)
    return float((logprobs(load(folder), IDS) - wanted).norm() / (logprobs(load(base), IDS) - wanted).norm())


@pytest.mark.parametrize("quantize", ["none", "nf4"])
def test_the_export_answers_as_the_served_adapter_does(export, store, base, quantize, monkeypatch):
    monkeypatch.setattr("openclaw.model.merging.SHARD_BYTES", 10**7 if quantize == "nf4" else 10**9)
    name = publish_adapter(store, base, f"train.quantize={quantize}")
    Path("out").mkdir()
    done = export().json()
    assert (done["version"], done["dtype"], done["warnings"]) == (name, "bfloat16", [])
    assert effect_lost(store, base, name) < 0.02
    assert Path("out/model.safetensors.index.json").exists() == (quantize == "nf4")
    assert Path("out").stat().st_mode & 0o777 == 0o700
    assert json.loads(Path("out/config.json").read_text()) == json.loads((base / "config.json").read_text())
    for file in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"):
        assert Path("out", file).read_bytes() == (base / file).read_bytes()


def test_an_adapter_that_bfloat16_would_round_away_is_written_in_float32(export, store, base):
    name = publish_adapter(store, base, size=5e-5)
    result = export()
    assert (result.json()["dtype"], result.json()["kept"] < 0.5) == ("float32", True)
    assert "--dtype float32" in result.err
    assert json.loads(Path("out/config.json").read_text())["torch_dtype"] == "float32"
    assert effect_lost(store, base, name) < 0.05

    [warning] = export("--dtype", "bfloat16", to="rounded").json()["warnings"]
    assert warning.startswith("Rounding to bfloat16 left only")
    assert effect_lost(store, base, name, "rounded") > 0.5


def test_notes_become_a_system_prompt_and_what_was_taken_back_is_a_warning(export, store, base):
    store.lessons.add(Draft("The owner's."))
    sam = People(store).store(People(store).add("sam")[0])
    turn = add_judged(sam)
    learned, dropped = (sam.lessons.add(Draft(text)) for text in ("Be brief.", "Shout."))
    erased = sam.lessons.add(Draft("Call me Sam."), turn.turn_id)
    name = publish_adapter(sam, base, lessons=[learned, dropped, erased])
    notes = [Draft("Use grams.\nNever cups.", "I cook"), Draft("My dog is Biscuit.", kind=LessonKind.FACT)]
    notes = [sam.lessons.add(draft) for draft in notes]
    publish_lessons(sam, learned, notes[0])
    sam.lessons.drop(dropped.id)
    forgetting.forget(sam, session_id=turn.session_id)

    result = export("--person", "sam", "--version", "v1")
    assert [each["id"] for each in result.json()["notes"]] == [each.id for each in notes]
    assert Path(result.json()["system_prompt"]).read_text() == (
        "Follow these instructions from the user:\n"
        "- Use grams.\n  Never cups. (Applies only to this case: I cook)\n\n"
        "The user has told you the following. Use it where it is relevant:\n- My dog is Biscuit.\n"
    )
    assert set(result.json()["warnings"]) == {
        f"{name} still holds lesson {dropped.id}, which is dropped: 'Shout.'",
        f"{name} still holds lesson {erased.id}, which has been forgotten.",
        f"{name} learned from a conversation that has since been forgotten.",
    }
    assert "Biscuit" in result.err and result.err.count("Warning: ") == 3


def test_the_base_is_exported_with_the_template_that_was_set(export, store, base):
    store.bind_model(str(base))
    Path("mine.jinja").write_text("{% for m in messages %}<{{ m.content }}>{% endfor %}")
    done = export("model.chat_template=mine.jinja").json()
    assert (done["version"], done["system_prompt"]) == (BASE, None)
    assert AutoTokenizer.from_pretrained("out").apply_chat_template(CHAT, tokenize=False) == "<Hello>"


def test_a_checkpoint_may_nest_its_language_model_but_must_fit(export, store, base, tmp_path):
    own = shutil.copytree(base, tmp_path / "own")
    publish_adapter(store, own)
    weights = {name: tensor.clone() for name, tensor in load_file(base / "model.safetensors").items()}
    nested = {name.replace("model.", "model.language_model.", 1): each for name, each in weights.items()}
    save_file(nested, own / "model.safetensors")
    assert export().code == 0
    merged = load_file("out/model.safetensors")
    assert sum(not merged[name].equal(tensor) for name, tensor in nested.items()) == 2 * 6

    save_file(
        {name: each for name, each in weights.items() if "q_proj" not in name}, own / "model.safetensors"
    )
    assert "no weight that fits" in export(to="unfit").json()["error"]
    (own / "config.json").write_text('{"quantization_config": {"quant_method": "fp8"}}')
    assert "is quantized" in export(to="unfit").json()["error"]
    assert not Path("unfit").exists()


def test_a_refusal_or_a_failure_leaves_everything_as_it_was(export, store, base, tmp_path, monkeypatch):
    assert "No model has run" in export().json()["error"]
    store.bind_model(str(base))
    Path("mine").mkdir()
    Path("mine/.hidden").write_text("Mine.")
    before = set(tmp_path.iterdir())
    for folder, problem in [
        ("mine", "not an empty folder"),
        ("mine/.hidden", "not an empty folder"),
        ("mine/.hidden/out", "Cannot write"),
        ("data_dir=x", "Name the folder first"),
    ]:
        assert problem in export(to=folder).json()["error"]
    assert "no version 'v9'" in export("--version", "v9").json()["error"]

    def fill_the_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise SafetensorError("No space left on device")

    monkeypatch.setattr("openclaw.model.merging.save_file", fill_the_disk)
    assert "No space left" in export().json()["error"]
    assert (set(tmp_path.iterdir()), Path("mine/.hidden").read_text()) == (before, "Mine.")
