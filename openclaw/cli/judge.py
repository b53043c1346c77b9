"""`openclaw-rl judge FILE`: how well the configured judge does on labelled cases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.errors import UserError
from openclaw.records import Json, Verdict

if TYPE_CHECKING:
    from openclaw.config import Config
    from openclaw.store import Store

CaseFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="JSON Lines or CSV with request, reply, next_state, and optionally next_role and label.",
        show_default=False,
    ),
]


def judge(file: CaseFile, arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Score labelled cases with the judge, and report its accuracy and its misses."""
    import asyncio

    from openclaw.config import load_config
    from openclaw.scoring.accuracy import judge_cases, read_cases, report
    from openclaw.scoring.judges.factory import open_judge

    cases = read_cases(file)
    config = load_config(arguments or [])

    async def verdicts(store: "Store", check: Callable[[], None]) -> list[Verdict]:
        async with open_judge(config, store, hints=False) as chosen:
            return await judge_cases(chosen, cases, config.judge.concurrency, check)

    with _engines(config) as (store, check), console.status(f"Judging {len(cases)} cases"):
        result = {"judge": config.judge.kind} | report(cases, asyncio.run(verdicts(store, check)))
    if as_json:
        print_json(result)
    else:
        _print(result)


@contextmanager
def _engines(config: "Config") -> Iterator[tuple["Store", Callable[[], None]]]:
    """A store in which the judge's engine is announced, and a check that the engine is still coming."""
    from openclaw.cli.launch import stages
    from openclaw.runtime.supervisor import apart
    from openclaw.store import Store

    if store := _running_loop(config):
        yield store, _has_stopped
        return
    with TemporaryDirectory(prefix="openclaw-judge-") as folder:
        if config.judge.url is not None:
            yield Store(Path(folder)), lambda: None
            return
        own = apart(config, Path(folder))
        with stages(own, ["engine", "gateway", "judge-engine"]) as running:  # the last only if it is launched
            yield Store(own.data_dir), running.check


def _running_loop(config: "Config") -> "Store | None":
    """The store of a loop whose engine can judge, which saves loading the model a second time."""
    from openclaw.store import Store

    if config.judge.url is not None or not Store.exists(config.data_dir):
        return None
    store = Store(config.data_dir)
    if config.judge.launch:
        return store if store.runtime.find("judge-engine") else None
    return store if store.runtime.find("router") and store.health.note("model") == config.model.name else None


def _has_stopped() -> None:
    raise UserError("The engine of the running loop does not answer. `openclaw-rl status` may say why.")


def _print(result: Json) -> None:
    from openclaw.text.secrets import shorten

    if result["misses"]:
        table = Table("Line", "Label", "Judged", "Next state", title="Misses", title_justify="left", box=None)
        for miss in result["misses"]:
            said = Text(shorten(" ".join(miss["next_state"].split()), 120))
            table.add_row(str(miss["line"]), str(miss["label"]), str(miss["reward"]), said)
        console.print(table, "")
    if result["labelled"] < result["cases"]:
        console.print("Rewards, in the file's order:", *result["rewards"])
    if result["labelled"]:
        console.print(f"Accuracy: {result['accuracy']:.0%} of {result['labelled']} labelled cases.")
    if (signed := result["signed"])["cases"]:
        console.print(
            f"Signed ({signed['cases']}): {signed['right']:.0%} right, {signed['wrong_sign']:.0%} with the "
            f"wrong sign, {signed['abstained']:.0%} given 0."
        )
    if (neutral := result["neutral"])["cases"]:
        console.print(f"Neutral ({neutral['cases']}): {neutral['right']:.0%} given 0.")
