import pytest

from tests.engine.reference import save_adapter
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
