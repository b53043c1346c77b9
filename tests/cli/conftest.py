import gc
import json
import sys
from dataclasses import dataclass

import pytest

from openclaw.cli import main
from openclaw.cli.common import console


@dataclass
class Result:
    code: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """The command's `main`, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["openclaw-rl", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        gc.unfreeze()
        console.stderr = console.json_pending = False
        console.person = None
        return Result(ended.value.code, *capsys.readouterr())

    return run
