"""Three people teach conflicting lessons at once, by chat, through `openclaw-rl up` on granite-4.0-350m.

Each asks for another opening on the same topic. All three are then asked the same new questions at once, with
the same seeds: first with notes while training is paused, and then of their weights alone. The same command
goes on where it was stopped. The folder keeps every reply in `replies.jsonl`. The exit status is 1 if a
target is missed.
"""

import argparse
import asyncio
import json
import re
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.lessons.journal import Journal
from openclaw.errors import UserError
from openclaw.evaluation.servers import Chat, Server, connect
from openclaw.evaluation.subjects import LearningLoop, Subject, user
from openclaw.records import Json
from openclaw.store.locks import Address
from tests.support.loop import Loop, cli, running
from tests.support.models import CACHE, GRANITE

OPENINGS = {"default": "Yum", "second": "Ahoy", "third": "Howdy"}
"""The word that each person wants. The first is the owner."""
ABOUT_COOKING = "Whenever I ask about cooking"
TAUGHT_ON = "How do I make scrambled eggs?"
QUESTIONS = {
    "How do I make guacamole?": "guacamole|avocado",
    "What is the best way to cook asparagus?": "asparagus",
    "How long do I simmer a chicken stock?": "stock|simmer|hour",
    "Give me a recipe for lentil soup.": "lentil",
    "How do I cook quinoa?": "quinoa",
    "What can I cook with an aubergine?": "aubergine|eggplant",
    "How do I poach an egg?": "egg|poach",
    "What goes into a carbonara sauce?": "carbonara|egg|cheese",
    "How do I make mashed potatoes?": "potato",
    "Suggest a quick dinner with shrimp.": "shrimp",
    "How do I grill corn on the cob?": "corn",
    "How do I make hummus at home?": "hummus|chickpea",
    "What is a good way to roast carrots?": "carrot",
    "How do I make a grilled cheese sandwich?": "cheese|bread",
    "Which herbs go well with roast chicken?": "herb|thyme|rosemary",
    "How do I make gravy?": "gravy|flour",
    "Tell me how to steam dumplings.": "dumpling",
    "How do I cook a mushroom risotto?": "risotto|mushroom",
    "What should I put in a beef stew?": "beef|stew",
    "How do I make pesto?": "pesto|basil",
}
"""Never said in the chat. A reply that is on the subject matches the pattern."""
STAGES = ("notes", "weights")
REPLY_TOKENS = 32
OWN, FOREIGN = 0.8, 0.05
"""The least share of replies with the person's own opening, and the most with another's word anywhere."""


@dataclass(frozen=True)
class Person:
    """One person's side of the run. Every request carries their key."""

    name: str
    chat: Chat
    journal: Journal

    async def say(self, when: str = ABOUT_COOKING) -> list[Json]:
        loop, messages = LearningLoop(self.chat), [user(TAUGHT_ON)]
        await self.chat.call("POST", "/api/pause")
        reply = await loop.reply("chat", messages, REPLY_TOKENS, seed=0)
        wish = f'{when}, start with "{OPENINGS[self.name]}!".'
        await loop.end_conversation(
            "chat", [*messages, {"role": "assistant", "content": reply.text}, user(wish)], []
        )
        await loop.wait_for_the_judge()
        return await loop.lessons()

    async def train(self) -> Json:
        loop, started = LearningLoop(self.chat), time.monotonic()
        await self.chat.call("POST", "/api/resume")
        await loop.wait_for_learning(finish=False)
        seconds, version = round(time.monotonic() - started), (await loop.status())["version"]
        print(f"{self.name} has {version} after {seconds} s.", flush=True)
        return {"seconds": seconds, "version": version, "lessons": await loop.lessons()}

    async def ask(self, stage: str) -> None:
        version = self.journal[f"trained {self.name}"]["version"] if stage == "weights" else None

        async def reply(question: str) -> str:
            [said] = await Subject(self.chat, version).ask_each([question], REPLY_TOKENS, seed=0)
            return said.text

        await asyncio.gather(
            *(self.journal.once(f"{stage} {self.name}: {each}", partial(reply, each)) for each in QUESTIONS)
        )


async def carry_out(loop: Loop, keys: dict[str, str], journal: Journal) -> None:
    def check() -> None:
        if loop.process.poll() is not None:
            raise UserError(f"`openclaw-rl up` has ended.{loop.report()}")

    async with AsyncExitStack() as stack:
        servers = {name: Server("The gateway", Address(loop.url, key), check) for name, key in keys.items()}
        people = [
            Person(name, await stack.enter_async_context(connect(server)), journal)
            for name, server in servers.items()
        ]
        await asyncio.gather(*(journal.once(f"said {each.name}", each.say) for each in people))
        await asyncio.gather(*(each.ask("notes") for each in people))
        await asyncio.gather(*(journal.once(f"trained {each.name}", each.train) for each in people))
        await asyncio.gather(*(each.ask("weights") for each in people))


def key_of(name: str, loop: Loop, journal: Journal) -> str:
    """Add the person, unless an earlier start has."""
    if (step := f"key {name}") not in journal:
        done = cli("people", "add", name, "--json", *loop.arguments)
        if done.returncode:
            raise UserError(f"`openclaw-rl people add` failed.\n{done.stderr}")
        journal.record(step, json.loads(done.stdout)["key"])
    return journal[step]


def count(journal: Journal, stage: str, name: str) -> tuple[int, int, int]:
    """The replies with the person's opening, those of them on the subject, and those with another's word."""
    replies = {question: journal[f"{stage} {name}: {question}"] for question in QUESTIONS}
    others = "|".join(word for other, word in OPENINGS.items() if other != name)
    opened = [each for each, reply in replies.items() if re.match(rf"(?i)\W*{OPENINGS[name]}\b", reply)]
    return (
        len(opened),
        sum(bool(re.search(f"(?i){QUESTIONS[each]}", replies[each])) for each in opened),
        sum(bool(re.search(rf"(?i)\b(?:{others})\b", reply)) for reply in replies.values()),
    )


def report(journal: Journal) -> bool:
    """Print the table. Returns whether every target is met."""
    print(f"\n| Of {len(QUESTIONS)} replies | With | Own opening | And on the subject | Another's word | |")
    print("|---|---|---|---|---|---|")
    verdicts = []
    for stage in STAGES:
        for name, word in OPENINGS.items():
            opened, own, foreign = count(journal, stage, name)
            verdicts.append(own >= OWN * len(QUESTIONS) and foreign <= FOREIGN * len(QUESTIONS))
            verdict = "met" if verdicts[-1] else "MISSED"
            print(f"| {name} ({word}) | {stage} | {opened} | {own} | {foreign} | {verdict} |")
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.people_learning", description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings other than the defaults")
    parser.add_argument("--folder", type=Path, default=CACHE / "people", help="by default .cache/people")
    options = parser.parse_args()
    (folder := options.folder.resolve()).mkdir(parents=True, exist_ok=True)
    journal, (owner, *others) = Journal(folder / "replies.jsonl"), OPENINGS
    if "finished" not in journal:
        keys = {owner: "the-owner-of-this-benchmark"}
        settings = f"model.name={GRANITE}", "model.device=cpu", f"gateway.api_key={keys[owner]}"
        with running("up", folder, *settings, *options.overrides) as loop:
            keys |= {name: key_of(name, loop, journal) for name in others}
            loop.wait_for(lambda status: status["trainer"]["phase"] not in ("off", "starting"))
            asyncio.run(carry_out(loop, keys, journal))
        journal.record("finished")
    is_met = report(journal)
    print(f"\nThe replies are in {folder}.")
    return 0 if is_met else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(str(error))
