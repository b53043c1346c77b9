from contextlib import ExitStack

import pytest

from openclaw.engine.router import server as router_server
from tests.engine.reference import save_adapter
from tests.engine.router.rig import Server
from tests.engine.small import save_model


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def adapters(tiny_model, tmp_path_factory):
    return [save_adapter(tiny_model, tmp_path_factory.mktemp("adapter"), seed) for seed in (1, 2)]


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def small_adapters(small_model, tmp_path_factory):
    return [save_adapter(small_model, tmp_path_factory.mktemp("adapter"), seed) for seed in (1, 2)]


@pytest.fixture
def quick_ticks(monkeypatch):
    monkeypatch.setattr(router_server, "TICK_S", 0.03)


@pytest.fixture
def new_server(small_model):
    with ExitStack() as stack:

        def start(**options):
            server = Server(small_model, **options)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def server(new_server):
    return new_server()
