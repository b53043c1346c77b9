"""`results.jsonl`: one line for each finished run. It is what a later start resumes from."""

import json
from pathlib import Path

PATH = Path(__file__).with_name("results.jsonl")


def load() -> dict[str, dict]:
    lines = PATH.read_text().splitlines() if PATH.exists() else []
    return {result["run"]: result for result in map(json.loads, lines)}


def add(name: str, figures: dict) -> None:
    with PATH.open("a") as file:  # in one write, since other workers append too
        file.write(json.dumps({"run": name} | figures) + "\n")
