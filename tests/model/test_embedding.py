import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from huggingface_hub import HfApi

from openclaw.config.learning import LessonsConfig
from openclaw.errors import UserError
from openclaw.model.embedding import MAX_TOKENS, Embedder, unit
from openclaw.model.hub import model_folder

TEXTS = [
    "How long do I boil an egg?",
    "Wie lange koche ich ein Ei?",
    "How long do I boil a potato?",
    "",
    "鶏 " * 300,
]


def test_it_agrees_with_transformers(embedder):
    import torch
    from transformers import AutoModel, PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_object=embedder._tokenizer)
    model = AutoModel.from_pretrained(embedder.folder)
    with torch.no_grad():
        ids = [tokenizer(text, truncation=True, max_length=MAX_TOKENS).input_ids for text in TEXTS]
        expected = np.stack([model(torch.tensor([row])).last_hidden_state[0].mean(0) for row in ids])
    np.testing.assert_allclose(embedder(TEXTS), unit(expected), atol=1e-3)


def test_a_translation_is_nearer_than_another_question(embedder):
    egg, translated, potato = embedder(TEXTS[:3])
    assert egg @ translated > egg @ potato


def test_threads_get_the_same_vectors(embedder):
    with ThreadPoolExecutor(3) as pool:
        rows = list(pool.map(lambda text: embedder([text])[0], TEXTS[:3]))
    np.testing.assert_allclose(rows, embedder(TEXTS[:3]), atol=1e-5)


def test_any_text_can_be_embedded(embedder):
    assert embedder([]).shape == (0, 384)
    vectors = embedder(["half a pair \ud83d", "\0", "word " * 2_000_000])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


def test_a_cached_model_is_found_without_the_network(embedder, monkeypatch):
    """This one has subfolders, which are never downloaded and must not be missed."""
    monkeypatch.setattr(HfApi, "repo_info", lambda *_, **__: pytest.fail("The hub was asked."))
    assert model_folder(LessonsConfig().embedder, weights=True) == embedder.folder


def test_a_model_of_another_kind_is_refused(tiny_model):
    with pytest.raises(UserError, match=r"lessons\.embedder=.* not a BERT sentence encoder"):
        Embedder.load(str(tiny_model))


@pytest.mark.parametrize("weights", [None, b"cut short"])
def test_a_damaged_folder_is_refused(embedder, tmp_path, weights):
    shutil.copy(embedder.folder / "config.json", tmp_path)
    if weights:
        (tmp_path / "model.safetensors").write_bytes(weights)
    with pytest.raises(UserError, match=r"lessons\.embedder=.* cannot be used"):
        Embedder.load(str(tmp_path))
