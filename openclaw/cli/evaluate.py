"""The commands that measure, and their reports in the terminal.

`demo` has a simulated person say a few things once, `eval` compares versions or methods, and `judge`
scores the judge on labelled cases.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer
from rich.box import ROUNDED, SIMPLE_HEAD
from rich.table import Table
from rich.text import Text

from openclaw.cli.common import (
    Arguments,
    JsonFlag,
    PersonOption,
    console,
    existing_store,
    flow_settings,
    print_json,
)
from openclaw.errors import UserError
from openclaw.records import Exclusion, Json, Verdict
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.config import Config
    from openclaw.evaluation.demo import Report
    from openclaw.evaluation.scenario import Exchange
    from openclaw.scoring.accuracy import LabelledCase
    from openclaw.store import Store


_DEMO_EXAMPLES = 2


def demo(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Watch the model learn what a simulated person says once, with replies and scores before and after."""
    import asyncio

    from openclaw.cli.launch import online_flow
    from openclaw.config import Config, load_config
    from openclaw.evaluation.demo import Demo
    from openclaw.evaluation.servers import gateway_at

    started = time.monotonic()
    arguments = arguments or []
    config = load_config(arguments)
    if config.data_dir == Config().data_dir:  # a simulated person must not train the adapter that you use
        default = Config.model_fields["data_dir"].default
        arguments = [*arguments, f"data_dir={default}/demo/{time.strftime('%Y%m%d-%H%M%S')}"]
        config = load_config(arguments)
    simulation = Demo(config)
    try:
        with online_flow(arguments, config) as running:

            def check() -> None:
                running.check()
                running.print_events()

            console.print(f"Gateway:    {running.url}/v1", markup=False)
            running.print_prefect_ui()
            console.print(
                f"\nThe simulated person wants {simulation.persona.wants}.\n", style="bold", markup=False
            )
            gateway = gateway_at(running.url, config, check)
            report = asyncio.run(simulation.run(gateway, lambda line: console.print(_coloured(line))))
    except KeyboardInterrupt:
        raise UserError("The demo was stopped before it finished.") from None

    seconds = time.monotonic() - started
    if as_json:
        about = {"persona": config.demo.persona, "data_dir": config.data_dir, "seconds": round(seconds)}
        print_json(about | _demo_document(report))
        return
    _show_demo(report)
    if rejected := report.status["turns"]["excluded"].get(Exclusion.REJECTED):
        console.print(
            f"The gate rejected what {rejected} of the turns taught. "
            f"To see why: openclaw-rl versions data_dir={config.data_dir}",
            style="yellow",
            markup=False,
        )
    console.print(
        f"{len(report.conversations)} conversations, {seconds / 60:.1f} minutes, "
        f"version {report.status['version']}.\n"
        f"To talk to what it learned: openclaw-rl up data_dir={config.data_dir}",
        markup=False,
    )


def _scores(exchanges: "list[Exchange]") -> dict[str, int]:
    return {name: sum(getattr(each, name) for each in exchanges) for name in ("liked", "answered", "passed")}


def _demo_document(report: "Report") -> Json:
    def held_out(exchanges: "list[Exchange]") -> Json:
        scores = _scores(exchanges)
        return {
            "pass_rate": scores["passed"] / len(exchanges),
            **scores,
            "replies": [*map(asdict, exchanges)],
        }

    return {
        "before": held_out(report.before),
        "after": held_out(report.after),
        "conversations": len(report.conversations),
        "first_replies_passed": [each.passed for each in report.conversations],
        "probes": [*map(asdict, report.probes)],
        "lessons": report.lessons,
        "status": report.status,
    }


def _marked(passed: bool, reply: str) -> Text:
    return _coloured(f"{'✓' if passed else '✗'} {reply}")


def _show_demo(report: "Report") -> None:
    from openclaw.evaluation.demo import wording

    replies = Table("Held-out question", "Before", "After", box=ROUNDED, show_lines=True)
    for before, after in zip(report.before[:_DEMO_EXAMPLES], report.after, strict=False):
        replies.add_row(
            Text(before.question),
            *(_marked(each.passed, each.reply) for each in (before, after)),
        )
    for probe in report.probes:
        replies.add_row(
            Text.assemble(probe.question, "\n", (probe.shows, "dim")),
            _marked(probe.passed_before, probe.before),
            _marked(probe.passed_after, probe.after),
        )
    scores = Table(f"Of {len(report.before)} held-out replies", "Before", "After", box=ROUNDED)
    labels = {"liked": "Meet the preference", "answered": "Answer the question", "passed": "Do both"}
    for name, label in labels.items():
        counts = (_scores(exchanges)[name] for exchanges in (report.before, report.after))
        scores.add_row(label, *(f"{n} ({n / len(report.before):.0%})" for n in counts))
    console.print(replies, soft_wrap=False)
    console.print(scores, soft_wrap=False)
    if report.lessons:
        lessons = Table("Lesson", "State", "Why", box=ROUNDED)
        for lesson in report.lessons:
            lessons.add_row(Text(wording(lesson)), lesson["state"], Text(lesson["why"]))
        console.print(lessons, soft_wrap=False)


def evaluate(arguments: Arguments = None, person: PersonOption = None, as_json: JsonFlag = False) -> None:
    """Compare the live version with the base and the previous one, or with eval.methods compare methods."""
    from openclaw.cli.launch import finite_flow
    from openclaw.config import load_config
    from openclaw.evaluation.compare_methods import MethodComparison
    from openclaw.evaluation.compare_versions import VersionComparison

    arguments = flow_settings("eval", arguments, person)
    config = load_config(arguments)
    if config.eval.methods:  # the flow plans again; here a bad file is found before Prefect has started
        runs = counted(len(MethodComparison(arguments).trials), "run")
        console.print(f"Comparing methods on {config.model.name}, in {runs}.", markup=False)
    else:
        versions = ", ".join(each.version for each in VersionComparison(config).versions)
        console.print(f"Evaluating {versions}. Nothing that is asked here is trained on.", markup=False)
    try:
        report = finite_flow("flows.evaluate:nightly", arguments, config, _show_progress)
    except KeyboardInterrupt:
        advice = " The same command goes on from the runs that had finished." if config.eval.methods else ""
        raise UserError(f"The evaluation was stopped.{advice}") from None
    if as_json:
        print_json(report)
    else:
        _show_evaluation(report)


def _show_progress(progress: Json) -> None:
    console.print(_coloured(progress["line"]), style=progress.get("style"))


def _coloured(line: str) -> Text:
    """The line, with its ticks in green and its crosses in red."""
    text = Text(line)
    text.highlight_words(["✓"], "green")
    text.highlight_words(["✗"], "red")
    return text


def _show_evaluation(report: Json) -> None:
    from openclaw.evaluation.reports import table_of

    table = table_of(report)
    shown = Table(box=SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False, leading=1)
    for column in table.rows[0]:
        if column in ("Persona", "Method", "Held-out"):
            shown.add_column(column, overflow="fold")
        else:
            shown.add_column(column.replace(" ", "\n", 1), justify="right", no_wrap=True)
    for row in table.rows:
        cells = (cell.partition("\n") for cell in row.values())
        shown.add_row(*(Text.assemble(value, gap, (interval, "dim")) for value, gap, interval in cells))
    console.print(f"\n{table.title}\n", style="bold", markup=False)
    console.print(shown, soft_wrap=False)
    console.print(f"\n{table.note}", style="dim", markup=False, soft_wrap=False)
    if verdict := report.get("verdict"):
        console.print(
            verdict, style="bold yellow" if report["worse"] else "bold", markup=False, soft_wrap=False
        )
    console.print(f"Report: {report['report']}\nPlot:   {report['plot']}", markup=False)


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

    with _judge_engine(config) as (store, check), console.status(f"Judging {len(cases)} cases"):
        result = {"judge": config.judge.kind} | report(cases, asyncio.run(verdicts(store, check)))
    if as_json:
        print_json(result | {"lessons": _lessons_in(cases, config)})
    else:
        _show_accuracy(result)


def _lessons_in(cases: "list[LabelledCase]", config: "Config") -> list[Json | None]:
    """What the scorer would draw from each case. The verdicts stand even if nothing can be drawn."""
    from openclaw.lessons.drawing import Drawer
    from openclaw.model.embedding import Embedder
    from openclaw.scoring.accuracy import drawn_lessons

    if config.train.traits.learns_lessons:
        try:
            return drawn_lessons(cases, Drawer(Embedder.load(config.lessons.embedder)))
        except UserError as error:
            console.print(f"No lesson is drawn. {error}", style="yellow", markup=False)
    return [None] * len(cases)


@contextmanager
def _judge_engine(config: "Config") -> Iterator[tuple["Store", Callable[[], None]]]:
    """Find or start the judge's engine. Yields the store with its address, and a check that it lives."""
    from openclaw.cli.launch import stages
    from openclaw.runtime.supervisor import isolated_config
    from openclaw.store import Store

    if store := _running_loop(config):
        yield store, _has_stopped
        return
    with TemporaryDirectory(prefix="openclaw-judge-") as folder:
        if config.judge.url is not None:
            yield Store(Path(folder)), lambda: None
            return
        own = isolated_config(config, Path(folder))
        with stages(own, ["engine", "gateway", "judge-engine"]) as running:  # the last only if it is launched
            yield Store(own.data_dir), running.check


def _running_loop(config: "Config") -> "Store | None":
    """The store of a loop whose engine can judge, which saves loading the model a second time."""
    if config.judge.url is not None or (store := existing_store(config)) is None:
        return None
    if config.judge.launch:
        return store if store.processes.find("judge-engine") else None
    return (
        store if store.processes.find("router") and store.health.note("model") == config.model.name else None
    )


def _has_stopped() -> None:
    raise UserError("The engine of the running loop does not answer. `openclaw-rl status` may say why.")


def _show_accuracy(result: Json) -> None:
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
