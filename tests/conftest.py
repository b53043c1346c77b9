import os
import signal

import pytest
from hypothesis import settings

from openclaw.config.learning import LessonsConfig
from openclaw.config.loading import KEY_VARIABLES
from openclaw.config.serving import ModelConfig
from openclaw.lessons.bank import Bank
from openclaw.model.codec import Codec
from openclaw.model.embedding import Embedder
from openclaw.store import Store
from tests.support import models

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

for variable in [*KEY_VARIABLES.values(), "PREFECT_API_URL"]:
    os.environ.pop(variable, None)
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup, which the commands would inherit
    signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_collection_modifyitems(items):
    """The longest file first, so that no worker is left with it at the end."""
    items.sort(key=lambda item: item.path.name != "test_learning.py")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data")


@pytest.fixture(scope="session")
def tiny_model():
    return models.tiny_model()


@pytest.fixture(scope="session", autouse=True)
def embedder():
    """The default embedder. It and the bank's vectors are cached first, for the stages that tests start."""
    embedder = Embedder.load(LessonsConfig().embedder)
    Bank.load(embedder)
    return embedder


@pytest.fixture(scope="session")
def codec(tiny_model):
    return Codec.load(ModelConfig(name=str(tiny_model)))
