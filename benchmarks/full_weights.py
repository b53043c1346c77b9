"""One wish, said once in chat, is learned into all the weights of granite-4.0-350m through `openclaw-rl up`.

It asks 20 new questions on cooking and 8 on other things, of the base and of the version, with no note. The
folder keeps the replies, and the run goes on where it was stopped. It needs 20 GB of memory and 12 of disk.
"""

import argparse
import asyncio
import re
import sys
from functools import partial
from pathlib import Path

from benchmarks.lessons.journal import Journal
from benchmarks.people_learning import ABOUT_COOKING, OPENINGS, OWN, QUESTIONS, REPLY_TOKENS, Person
from openclaw.evaluation.servers import Server, connect
from openclaw.evaluation.subjects import Subject
from openclaw.records import BASE, OWNER_NAME
from openclaw.store.locks import Address
from tests.support.loop import Loop, running
from tests.support.models import CACHE, GRANITE

SETTINGS = f"model.name={GRANITE}", "model.device=cpu", "train.weights=full"
SHORT = "model.max_context=2048", "train.max_tokens=1024", "train.checkpoint_above=256"
"""So that two engines and the trainer fit a machine of 24 GB."""
OUTSIDE = {
    "What is the capital of Canada?": "ottawa",
    "Who wrote Hamlet?": "shakespeare",
    "What is 12 times 12?": "144",
    "Which planet is the largest?": "jupiter",
    "How do I print a line in Python?": "print",
    "Which language is spoken in Brazil?": "portuguese",
    "How many players does a football team field?": "11|eleven",
    "What do plants need for photosynthesis?": "light|water|carbon",
}


async def carry_out(loop: Loop, journal: Journal, when: str) -> None:
    async with connect(Server("The gateway", Address(loop.url), lambda: None)) as chat:

        async def reply(version: str, question: str) -> str:
            [said] = await Subject(chat, version).ask_each([question], REPLY_TOKENS, seed=0)
            return said.text

        person = Person(OWNER_NAME, chat, journal)
        await journal.once("said", partial(person.say, when))
        trained = await journal.once("trained", person.train)
        await journal.once("versions", partial(chat.call, "GET", "/api/versions"))
        for stage, version in (("before", BASE), ("after", trained["version"])):
            await asyncio.gather(
                *(
                    journal.once(f"{stage}: {each}", partial(reply, version, each))
                    for each in QUESTIONS | OUTSIDE
                )
            )


def count(journal: Journal, stage: str, questions: dict[str, str]) -> tuple[int, int]:
    """The replies that answer, and those of them that have the opening."""
    replies = [
        reply for each, key in questions.items() if re.search(key, reply := journal[f"{stage}: {each}"], re.I)
    ]
    return len(replies), sum(bool(re.match(rf"\W*{OPENINGS[OWNER_NAME]}\b", each)) for each in replies)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.full_weights", description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings other than the defaults")
    parser.add_argument("--folder", type=Path, default=CACHE / "full-weights")
    parser.add_argument("--scoped", action="store_true", help="the wish is for cooking only")
    options = parser.parse_args()
    (folder := options.folder.resolve()).mkdir(parents=True, exist_ok=True)
    journal = Journal(folder / "replies.jsonl")
    if "finished" not in journal:
        with running("up", folder, *SETTINGS, *SHORT, *options.overrides) as loop:
            loop.wait_for(lambda status: status["trainer"]["phase"] not in ("off", "starting"))
            asyncio.run(carry_out(loop, journal, ABOUT_COOKING if options.scoped else "From now on"))
        journal.record("finished")
    print("| | Cooking: answers | With the opening | Other: answers | With the opening |")
    print("|---|---|---|---|---|")
    for stage in ("before", "after"):
        print(
            "|",
            " | ".join(map(str, (stage, *count(journal, stage, QUESTIONS), *count(journal, stage, OUTSIDE)))),
            "|",
        )
    print(f"\nThe replies are in {folder}.")
    return int(count(journal, "after", QUESTIONS)[1] < OWN * len(QUESTIONS))


if __name__ == "__main__":
    sys.exit(main())
