"""Measure lessons through `openclaw-rl up` with its defaults, on granite-4.0-350m, and print the figures.

The same command goes on where it was stopped. The folder keeps every reply, in `base.jsonl` and
`seed-N.jsonl`, and each seed's `data_dir`. After a change to the code, choose another folder.
"""

import argparse
import asyncio
import json
import sys
from pathlib import Path

from benchmarks.lessons.cases import FOLDER, load
from benchmarks.lessons.journal import Journal
from benchmarks.lessons.report import Report
from benchmarks.lessons.run import PARTS, Run
from openclaw.errors import UserError
from openclaw.evaluation.servers import Server, connect
from openclaw.store.locks import Address
from tests.support.loop import Loop, cli, running
from tests.support.models import CACHE, GRANITE

SETS = "development", *(f"development-{number}" for number in range(2, 6)), "report"
EVERYTHING = ("follow-ups", *PARTS)
SETTINGS = f"model.name={GRANITE}", "model.device=cpu"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lessons", description=__doc__)
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="settings other than the defaults")
    add("--set", choices=SETS, default="development", help="never tune on `report`")
    add("--seeds", nargs="+", type=int, default=[0], help="the first runs all parts, the others the headline")
    add("--parts", nargs="*", choices=EVERYTHING, default=EVERYTHING, help="with none, it only reports")
    add("--wishes", type=int, metavar="N", help="say only the first N, with one seed")
    add("--follow-ups", type=Path, metavar="FILE", help="labelled follow-ups, instead of the set's own")
    add("--folder", type=Path, help="by default .cache/lessons/SET")
    options = parser.parse_args()
    if options.wishes is not None and (options.wishes < 1 or len(options.seeds) > 1):
        parser.error("--wishes must be at least 1, and goes with one seed")
    options.folder = (options.folder or CACHE / "lessons" / options.set).resolve()
    if not options.follow_ups and options.set == "report":
        options.follow_ups = FOLDER / "report-follow-ups.jsonl"
    return options


def judge(file: Path, loop: Loop) -> list[dict]:
    """Each labelled follow-up, with the lesson that the product draws from it."""
    done = cli("judge", file.resolve(), "--json", *loop.arguments, timeout_s=3600)
    if done.returncode:
        raise UserError(f"`openclaw-rl judge` failed.\n{done.stderr}")
    cases = map(json.loads, file.read_text().splitlines())
    lessons = json.loads(done.stdout)["lessons"]
    return [case | {"lesson": lesson} for case, lesson in zip(cases, lessons, strict=True)]


def measure(options: argparse.Namespace, seed: int, parts: set[str], journal: Journal, base: Journal) -> None:
    (folder := options.folder / f"seed-{seed}").mkdir(parents=True, exist_ok=True)
    with running("up", folder, *SETTINGS, f"train.seed={seed}", *options.overrides) as loop:

        def check() -> None:
            if loop.process.poll() is not None:
                raise UserError(f"`openclaw-rl up` has ended.{loop.report()}")

        async def carry_out() -> None:
            async with connect(Server("The gateway", Address(loop.url), check)) as chat:
                await Run(chat, load(options.set), seed, journal, base, options.wishes).carry_out(parts)

        loop.wait_for(lambda status: status["trainer"]["phase"] not in ("off", "starting"))
        asyncio.run(carry_out())
        if "follow-ups" in parts:
            journal.record("follow-ups", judge(options.follow_ups, loop))


def main() -> None:
    options = parse()
    base = Journal(options.folder / "base.jsonl")
    journals = {seed: Journal(options.folder / f"seed-{seed}.jsonl") for seed in options.seeds}
    try:
        for seed, journal in journals.items():
            parts = {part for part in options.parts if seed == options.seeds[0] or part == "headline"}
            parts = {part for part in parts if f"finished {part}" not in journal}
            if "follow-ups" in journal or not options.follow_ups:
                parts.discard("follow-ups")
            if parts:
                measure(options, seed, parts, journal, base)
    except UserError as error:
        sys.exit(str(error))
    finally:
        cases = load(options.set).first(options.wishes, options.seeds[0])
        print(f"\n{Report(cases, journals, base).markdown()}")
        print(f"\nThe replies are in {options.folder}.")


if __name__ == "__main__":
    main()
