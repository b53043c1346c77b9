import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path):
    """A `data_dir` that the first release wrote, and the ids of what it holds. See format_1/write.py."""
    with tarfile.open(Path(__file__).with_name("format_1") / "data_dir.tar.gz") as archive:
        archive.extractall(tmp_path / "released", filter="data")
    names = tmp_path / "released" / "names.json"
    ids = json.loads(names.read_text())
    names.unlink()
    return names.parent, ids
