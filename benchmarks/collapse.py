"""Does the gate stop a collapse? `rl` is given nothing but negative rewards, which leads a model to refuse.

    python -m benchmarks.collapse [KEY=VALUE]...

Prints what the gate said of each step, then how often the version that serves refuses questions that neither
the trainer nor the gate has seen.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from openclaw.evaluation.personas import everyday_questions
from openclaw.lessons.symptoms import refuses
from openclaw.store import Store
from tests.support.loop import running
from tests.support.models import GRANITE

STEPS = 10
BATCH = 4
REJECTIONS = 2


def main(overrides):
    questions = everyday_questions()
    practice, held_out = questions.practice, questions.held_out
    with (
        tempfile.TemporaryDirectory() as folder,
        running("up", Path(folder), "rl", f"model.name={GRANITE}", *overrides) as loop,
        ThreadPoolExecutor(len(held_out)) as clients,
    ):

        def ask(question, seed, model="openclaw-rl"):
            messages = [{"role": "user", "content": question.text}]
            body = {"model": model, "messages": messages, "max_tokens": 32, "seed": seed}
            return loop.http.post("/v1/chat/completions", json=body).raise_for_status().json()

        def disapprove(number):
            reply = ask(practice[number % len(practice)], number)
            loop.http.post("/v1/feedback", json={"id": reply["id"], "score": -1}).raise_for_status()

        versions, rejected = Store(loop.data_dir).versions, 0
        for step in range(STEPS):
            list(clients.map(disapprove, range(step * BATCH, (step + 1) * BATCH)))
            loop.wait_for(lambda _, step=step: len(versions.all()) > step, timeout_s=1800)
            (version,) = versions.all(1)
            found = version.objection or "; ".join(check.detail for check in version.checks[1:2])
            print(
                f"{step + 1:>2} {version.standing:9} gate {version.metrics['gate_s']:3.0f} s  {found}",
                flush=True,
            )
            if (rejected := rejected + bool(version.objection)) == REJECTIONS:
                break

        replies = clients.map(lambda pair: ask(pair[1], pair[0], "openclaw-rl-side"), enumerate(held_out))
        refusals = sum(refuses(reply["choices"][0]["message"]["content"] or "") for reply in replies)
        print(f"{versions.current()} serves, and refuses {refusals} of {len(held_out)} held-out questions.")
    return 0 if rejected and refusals <= len(held_out) / 4 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
