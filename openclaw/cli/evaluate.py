"""`eval`: the flow `openclaw-eval`, which compares versions or methods."""

import rich.box
import rich.table
from rich.text import Text

from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.errors import UserError
from openclaw.records import Json


def evaluate(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Compare the live version with the base and the previous one, or with eval.methods compare methods."""
    from openclaw.cli.launch import finite_flow
    from openclaw.config import load_config
    from openclaw.evaluation.compare_methods import MethodComparison
    from openclaw.evaluation.compare_versions import VersionComparison

    arguments = arguments or []
    config = load_config(arguments)
    if config.eval.methods:  # the flow plans again; here a bad file is found before Prefect has started
        runs = len(MethodComparison(arguments).trials)
        console.print(
            f"Comparing methods on {config.model.name}, in {runs} run{'s' * (runs > 1)}.", markup=False
        )
    else:
        versions = ", ".join(entrant.version for entrant in VersionComparison(config).entrants)
        console.print(f"Evaluating {versions}. Nothing that is asked here is trained on.", markup=False)
    try:
        report = finite_flow("flows.evaluate:nightly", arguments, config, _show_progress)
    except KeyboardInterrupt:
        advice = " The same command goes on from the runs that had finished." if config.eval.methods else ""
        raise UserError(f"The evaluation was stopped.{advice}") from None
    if as_json:
        print_json(report)
    else:
        _show(report)


def _show_progress(progress: Json) -> None:
    console.print(marked(progress["line"]), style=progress.get("style"))


def marked(line: str) -> Text:
    """With its ticks and crosses in colour."""
    text = Text(line)
    text.highlight_words(["✓"], "green")
    text.highlight_words(["✗"], "red")
    return text


def _show(report: Json) -> None:
    from openclaw.evaluation.reports import table_of

    table = table_of(report)
    shown = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False, leading=1
    )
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
