from contextlib import ExitStack

import pytest

from openclaw.codec import Codec
from openclaw.config.model import ModelConfig
from tests.gateway.harness import gateway_config, running
from tests.support.scripted_engine import ScriptedEngine


@pytest.fixture(scope="session")
def codec(tiny_model):
    return Codec.load(ModelConfig(name=str(tiny_model)))


@pytest.fixture(scope="session")
def _served_engine(tiny_model):
    engine = ScriptedEngine(tiny_model)
    with engine.serving() as url:
        yield engine, url


@pytest.fixture
def engine(_served_engine):
    engine, _ = _served_engine
    engine.reset()
    return engine


@pytest.fixture
def configure(tmp_path, tiny_model, codec, _served_engine, monkeypatch):
    """Settings for a gateway on the scripted engine. The tokenizer is loaded once for all of them."""
    monkeypatch.setattr(Codec, "load", lambda config: codec)
    return lambda **sections: gateway_config(tmp_path / "data", tiny_model, _served_engine[1], **sections)


@pytest.fixture
def start(configure, engine):
    with ExitStack() as stack:
        yield lambda wait=True, **sections: stack.enter_context(
            running(configure(**sections), engine, wait=wait)
        )


@pytest.fixture
def gateway(start):
    return start()
