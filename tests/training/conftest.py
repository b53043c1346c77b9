import pytest

from openclaw.model.codec import Codec
from tests.training.replay.stored import codec


@pytest.fixture
def one_codec(monkeypatch):
    """Reading the tokenizer takes longer than a whole replay on the tiny model."""
    loaded = codec()
    monkeypatch.setattr(Codec, "load", lambda _: loaded)
