"""`demo`: the online flow, and a simulated person who teaches it one preference."""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.errors import UserError
from openclaw.records import Json

if TYPE_CHECKING:
    from openclaw.evaluation.lesson import Report
    from openclaw.evaluation.simulator import Exchange

_EXAMPLES = 3


def demo(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Watch the model learn what a simulated person wants, with replies and scores before and after."""
    import asyncio

    from openclaw.cli.launch import online_flow
    from openclaw.config import Config, load_config
    from openclaw.evaluation.lesson import Lesson
    from openclaw.evaluation.personas import load_persona

    started = time.monotonic()
    arguments = arguments or []
    config = load_config(arguments)
    if config.data_dir == Config().data_dir:  # a simulated person must not train the adapter that you use
        arguments = [
            *arguments,
            f"data_dir={Config.model_fields['data_dir'].default}/demo/{time.strftime('%Y%m%d-%H%M%S')}",
        ]
        config = load_config(arguments)
    persona = load_persona(config.demo.persona)
    try:
        with online_flow(arguments, config) as running:

            def check() -> None:
                running.check()
                running.news.print()

            console.print(f"Gateway: {running.url}/v1   Prefect UI: {running.ui_url}", markup=False)
            console.print(f"The simulated person wants {persona.wants}.", markup=False)
            report = asyncio.run(
                Lesson(config, lambda line: console.print(line, markup=False), check).teach(running.url)
            )
    except KeyboardInterrupt:
        raise UserError("The demo was stopped before it finished.") from None

    seconds = time.monotonic() - started
    if as_json:
        about = {"persona": config.demo.persona, "data_dir": config.data_dir, "seconds": round(seconds)}
        print_json(about | _document(report))
        return
    _show(report)
    console.print(
        f"{len(report.conversations)} conversations, {seconds / 60:.1f} minutes, version {report.status['version']}.\n"
        f"To talk to what it learned: openclaw-rl up data_dir={config.data_dir}",
        markup=False,
    )


def _scores(exchanges: "list[Exchange]") -> dict[str, int]:
    return {name: sum(getattr(each, name) for each in exchanges) for name in ("liked", "answered", "passed")}


def _document(report: "Report") -> Json:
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
        "status": report.status,
    }


def _show(report: "Report") -> None:
    replies = Table("Held-out question", "Before", "After", show_lines=True)
    for before, after in zip(report.before[:_EXAMPLES], report.after, strict=False):
        replies.add_row(
            before.question, *(Text(f"{'✓' if e.passed else '✗'} {e.reply}") for e in (before, after))
        )
    scores = Table(f"Of {len(report.before)} held-out replies", "Before", "After")
    labels = {"liked": "Meet the preference", "answered": "Answer the question", "passed": "Do both"}
    for name, label in labels.items():
        counts = (_scores(exchanges)[name] for exchanges in (report.before, report.after))
        scores.add_row(label, *(f"{n} ({n / len(report.before):.0%})" for n in counts))
    console.print(replies, soft_wrap=False)
    console.print(scores, soft_wrap=False)
