"""The tables and the plot of docs/benchmarks.md, from the runs that have finished."""

from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from benchmarks.learning import plan, tool_use
from openclaw.evaluation.plot import COLOURS, GREY, learning_curve

PLOT = Path(__file__).parents[2] / "docs" / "images" / "learning.png"


def tables(results: dict) -> str:
    return "\n\n".join(table(results) for table in (_comparison, _tuning, _pairs, _student))


def draw(results: dict) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, len(plan.REPORTED), sharey=True)
    for axes, persona in zip(panels, plan.REPORTED, strict=True):
        for (method, found), colour in zip(_reported(results).items(), [*COLOURS[:5], GREY], strict=False):
            if passed := [one["first_replies_passed"] for one in found[persona]]:
                curve, width = learning_curve(passed), 3 if method == plan.DEFAULT else 1.5
                axes.plot(range(1, len(curve) + 1), curve, ".-", color=colour, linewidth=width, label=method)
        axes.set(title=persona, xlabel="conversation", xlim=(0.5, plan.CAP + 0.5), ylim=(-0.05, 1.05))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#E6E6E6")
    panels[0].set_ylabel("First replies passing, of the last 3")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(PLOT, dpi=130)


def _reported(results):
    """By method, then by persona."""
    return {
        method: {
            persona: [results[run.name] for run in runs if run.personas == (persona,) and run.name in results]
            for persona in plan.REPORTED
        }
        for method in (plan.DEFAULT, *plan.PUBLISHED, plan.MEMORY)
        for runs in [plan.reported(method, results)]
    }


def _comparison(results):
    rows = []
    for method, found in _reported(results).items():
        if not all(found.values()):
            continue
        every = [one for some in found.values() for one in some]
        rows.append(
            [
                f"`{method}`",
                *(f"{', '.join(map(_count, some))}; {_share(some, 'held_out')}" for some in found.values()),
                f"{fmean(one['conversations'] for one in every):.1f}",
                f"{fmean(one['complaints'] for one in every):.1f}",
                _share(every, "held_out"),
                f"{_share(every, 'accuracy', 'before')} → {_share(every, 'accuracy')}",
                sum(one["turns_rejected"] for one in every),
            ]
        )
    personas = [f"`{persona}`" for persona in plan.REPORTED]
    totals = "Conversations", "Complaints", "Held out", "Accuracy", "Turns rejected"
    return _table(["Method", *personas, *totals], rows)


def _tuning(results):
    rows = []
    for method in (plan.DEFAULT, *plan.PUBLISHED):
        if plan.is_tuned(method, results):
            found = {name: results[plan.lesson(method, name, plan.TUNING).name] for name in plan.SETTINGS}
            cells = [f"{_count(one)}; {_share([one], 'held_out')}" for one in found.values()]
            rows.append([f"`{method}`", *cells, plan.best_setting(method, results)])
    return _table(["Method", *plan.SETTINGS, "Reported with"], rows)


def _pairs(results):
    groups = {}
    for run in plan.pairs():
        if run.name in results:
            groups.setdefault((run.method, run.personas), []).append(results[run.name])
    rows = [
        [
            f"`{method}`",
            " then ".join(f"`{persona}`" for persona in personas),
            *(", ".join(str(one[name]) for one in found) for name in ("first", "kept", "second")),
            ", ".join(map(_tools, found)),
        ]
        for (method, personas), found in groups.items()
    ]
    marks = "First, once taught", "First, after the second", "Second"
    return _table(["Method", "Taught", *marks, f"Tool calls right, of {tool_use.COUNT}"], rows)


def _student(results):
    if (found := results.get(plan.STUDENT.name)) is None:
        return ""
    rows = [
        [title, *(f"{found[when][name]} of {found[when]['of']}" for when in ("before", "after"))]
        for title, name in (("Pleases the student", "held_out"), ("Right answer", "accuracy"))
    ]
    rows.append(["Tool calls right", *(f"{count} of {tool_use.COUNT}" for count in found["tools"])])
    return _table(["", "Before", "After"], rows)


def _count(result):
    return str(result["conversations"]) if result["adapted"] else f">{plan.CAP}"


def _share(some, name, when="after"):
    return f"{sum(one[when][name] for one in some) / sum(one[when]['of'] for one in some):.0%}"


def _tools(result):
    return " → ".join(map(str, result["tools"]))


def _table(heads, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])
