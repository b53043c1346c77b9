"""The tables and the plot of docs/benchmarks.md, from the runs that have finished."""

from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from benchmarks.learning import plan
from openclaw.evaluation.plot import COLOURS, GREY, learning_curve

PLOT = Path(__file__).parents[2] / "docs" / "images" / "learning.png"


def tables(results: dict) -> str:
    return "\n\n".join(table(results) for table in (_comparison, _ratios, _tuning))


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
    methods = plan.DEFAULT, *plan.PUBLISHED, plan.MEMORY
    return {method: _by_persona(plan.reported(method, results), results) for method in methods}


def _by_persona(runs, results):
    return {
        persona: [results[run.name] for run in runs if run.persona == persona and run.name in results]
        for persona in plan.REPORTED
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


def _ratios(results):
    """Ours against the best published method, one preference at a time, so that none hides another."""
    if (rival := plan.rival(results)) is None:
        return ""
    rows, both = [], [_reported(results)[method] for method in (plan.DEFAULT, rival)]
    for personas in (*([persona] for persona in plan.REPORTED), plan.REPORTED):
        ours, theirs = ([one for persona in personas for one in found[persona]] for found in both)
        if ours:
            mine, other = (fmean(one["conversations"] for one in some) for some in (ours, theirs))
            accuracy = (
                _share(ours, "accuracy", "before"),
                _share(ours, "accuracy"),
                _share(theirs, "accuracy"),
            )
            rows.append(
                [", ".join(personas), f"{mine:.1f}", f"{other:.1f}", f"{mine / other:.2f}", *accuracy]
            )
    after = [f"After `{method}`" for method in (plan.DEFAULT, rival)]
    heads = ["", f"`{plan.DEFAULT}`", f"`{rival}`", "Ratio", "Accuracy before", *after]
    return _table(heads, rows) if rows else ""


def _tuning(results):
    rows = []
    for method in plan.PUBLISHED:
        if plan.is_tuned(method, results):
            found = {name: results[plan.tuned(method, name, plan.TUNING).name] for name in plan.SETTINGS}
            cells = [f"{_count(one)}; {_share([one], 'held_out')}" for one in found.values()]
            rows.append([f"`{method}`", *cells, plan.best_setting(method, results)])
    return _table(["Method", *plan.SETTINGS, "Reported with"], rows)


def _count(result):
    return str(result["conversations"]) if result["adapted"] else f">{plan.CAP}"


def _share(some, name, when="after"):
    return f"{sum(one[when][name] for one in some) / sum(one[when]['of'] for one in some):.0%}"


def _table(heads, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])
