"""What a run has done and been answered, as JSON Lines. A later start resumes from it."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any


class Journal(dict[str, Any]):
    """Each line is `{"step", "result"}`. A reply's step is its stage and its request, as `stage: request`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        super().__init__((line["step"], line["result"]) for line in map(json.loads, lines))

    def record(self, step: str, result: Any = True) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, "result": result}, ensure_ascii=False) + "\n")
        self[step] = result

    async def once(self, step: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """The result of `work`, which is not done again if an earlier start finished it."""
        if step not in self:
            self.record(step, await work())
        return self[step]
