"""The time and memory that `import` takes on a large generated ChatGPT export.

    python -m benchmarks.importing [--conversations N] [--megabytes N]

Each conversation has four messages of the person's: two requests from the bank, and two follow-ups from
`drawing/development.jsonl`, of which one in twenty is a wish. All but the wishes are numbered, so that no two
are alike. Results of a tool make up the size.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

from openclaw.lessons.bank import read_topics
from tests.history import logs

REPLY = "Here is what I suggest, and then some more about it. " * 20


def write_export(path, conversations, megabytes):
    cases = map(json.loads, (Path(__file__).parent / "drawing/development.jsonl").read_text().splitlines())
    follow_ups, wishes = [], []
    for case in cases:
        (follow_ups if case["kind"] == "one_off" else wishes).append(case["next_state"])
    requests, chance = [each for topic in read_topics() for each in topic.requests], random.Random(0)
    result = "A line of a page that a tool has read. " * (megabytes * 10**6 // conversations // 40)

    def unique(texts):
        text = chance.choice(texts)
        stem = text.rstrip(".?!")
        return f"{stem} {chance.randrange(10**5)}{text[len(stem) :]}"

    with path.open("wb") as file:
        for number in range(conversations):
            texts = []
            for _ in range(2):
                follow_up = chance.choice(wishes) if chance.random() < 0.05 else unique(follow_ups)
                texts += [unique(requests), REPLY, follow_up, REPLY]
            chat = logs.chatgpt(f"chat-{number}", *texts, day=number / 10)
            chat["mapping"]["tool"] = logs.node(chat["current_node"], "tool", result)
            file.write((b"," if number else b"[") + orjson.dumps(chat | {"current_node": "tool"}))
        file.write(b"]")


def measure(name, export):
    command = [sys.executable, "-m", "openclaw", "import", export, f"data_dir={export.parent}/data", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    print(
        f"{name}: {report['new_messages']:,} new messages, {report['suggested']} suggestions, "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, at most {usage.ru_maxrss / 1024:.0f} MiB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--conversations", type=int, default=5000)
    parser.add_argument("--megabytes", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_export(
            export := Path(folder, "conversations.json"), arguments.conversations, arguments.megabytes
        )
        print(f"{export.stat().st_size / 10**6:,.0f} MB", flush=True)
        measure("The first import", export)
        measure("The same again", export)


if __name__ == "__main__":
    main()
