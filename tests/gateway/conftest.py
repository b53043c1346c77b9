from contextlib import ExitStack
from unittest.mock import patch

import pytest

from openclaw.model.codec import Codec
from openclaw.records import Verdict
from tests.gateway.harness import gateway_config, running
from tests.support.scripted_engine import ScriptedEngine


@pytest.fixture(scope="module")
def _shared_gateway(tmp_path_factory, tiny_model, codec, _served_engine):
    engine, url = _served_engine
    engine.reset()
    with ExitStack() as stack:
        with patch.object(Codec, "load", return_value=codec):
            gateway = stack.enter_context(
                running(gateway_config(tmp_path_factory.mktemp("data"), tiny_model, url), engine)
            )
        yield gateway


@pytest.fixture
def shared(_shared_gateway, engine):
    """Quicker than `gateway`: one for the module, with no open session and nothing for the judge."""
    store = _shared_gateway.store
    for session_id in store.ledger.execute("SELECT DISTINCT session_id FROM replies").fetchall():
        store.sessions.close(*session_id)
    while jobs := store.turns.awaiting_verdict(10**6):  # a turn may have several
        for waiting in jobs:
            store.turns.record_verdict(waiting.turn.turn_id, Verdict(0), waiting.about)
    store.ledger.execute("DELETE FROM replies")  # or a late answer would find an earlier test's reply
    store.ledger.execute("UPDATE turns SET reaches = NULL")
    return _shared_gateway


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
