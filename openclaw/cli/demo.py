"""`demo`: the online flow, and a simulated person who teaches it one preference."""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.box import ROUNDED
from rich.table import Table
from rich.text import Text

from openclaw.cli.common import Arguments, JsonFlag, console, print_json
from openclaw.cli.evaluate import marked
from openclaw.errors import UserError
from openclaw.records import Exclusion, Json

if TYPE_CHECKING:
    from openclaw.evaluation.demo import Report
    from openclaw.evaluation.scenario import Exchange

_EXAMPLES = 3


def demo(arguments: Arguments = None, as_json: JsonFlag = False) -> None:
    """Watch the model learn what a simulated person wants, with replies and scores before and after."""
    import asyncio

    from openclaw.cli.launch import online_flow
    from openclaw.config import Config, load_config
    from openclaw.evaluation.demo import Demo
    from openclaw.evaluation.servers import gateway_at

    started = time.monotonic()
    arguments = arguments or []
    config = load_config(arguments)
    if config.data_dir == Config().data_dir:  # a simulated person must not train the adapter that you use
        arguments = [
            *arguments,
            f"data_dir={Config.model_fields['data_dir'].default}/demo/{time.strftime('%Y%m%d-%H%M%S')}",
        ]
        config = load_config(arguments)
    lesson = Demo(config)
    try:
        with online_flow(arguments, config) as running:

            def check() -> None:
                running.check()
                running.print_events()

            console.print(f"Gateway:    {running.url}/v1", markup=False)
            running.print_prefect_ui()
            console.print(
                f"\nThe simulated person wants {lesson.persona.wants}.\n", style="bold", markup=False
            )
            gateway = gateway_at(running.url, config, check)
            report = asyncio.run(lesson.run(gateway, lambda line: console.print(marked(line))))
    except KeyboardInterrupt:
        raise UserError("The demo was stopped before it finished.") from None

    seconds = time.monotonic() - started
    if as_json:
        about = {"persona": config.demo.persona, "data_dir": config.data_dir, "seconds": round(seconds)}
        print_json(about | _document(report))
        return
    _show(report)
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
    replies = Table("Held-out question", "Before", "After", box=ROUNDED, show_lines=True)
    for before, after in zip(report.before[:_EXAMPLES], report.after, strict=False):
        replies.add_row(
            Text(before.question), *(marked(f"{'✓' if e.passed else '✗'} {e.reply}") for e in (before, after))
        )
    scores = Table(f"Of {len(report.before)} held-out replies", "Before", "After", box=ROUNDED)
    labels = {"liked": "Meet the preference", "answered": "Answer the question", "passed": "Do both"}
    for name, label in labels.items():
        counts = (_scores(exchanges)[name] for exchanges in (report.before, report.after))
        scores.add_row(label, *(f"{n} ({n / len(report.before):.0%})" for n in counts))
    console.print(replies, soft_wrap=False)
    console.print(scores, soft_wrap=False)
