from pathlib import Path

import pytest


@pytest.fixture
def puppets(monkeypatch):
    """Lets a child process import them. A dependency installs a package that is also called `tests`."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
