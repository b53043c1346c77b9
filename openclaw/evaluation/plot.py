"""Draw a report as a figure."""

import io
import itertools
import statistics
from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from openclaw.evaluation.reports import label_of, table_of, title_of
from openclaw.evaluation.scenario import ADAPTED_AFTER
from openclaw.records import BASE, Json

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
"""The Okabe-Ito palette, whose colours colour-blind readers can tell apart."""
GREY = "#777777"


def plot(report: Json) -> bytes:
    """The figure as a PNG file."""
    figure = _versions(report) if report["kind"] == "versions" else _methods(report)
    figure.suptitle(f"{table_of(report).title}, with 95% intervals", fontsize=13, parse_math=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
        axes.grid(color="#E6E6E6")
    figure.savefig(png := io.BytesIO(), format="png", dpi=130)
    return png.getvalue()


def _versions(report: Json) -> Figure:
    versions = report["versions"]
    measures = list(versions[0]["measures"])
    figure = Figure(figsize=(8.5, 0.6 + len(measures) * (0.7 + 0.3 * len(versions))), layout="constrained")
    colours = [
        GREY if each["version"] == BASE else colour for each, colour in zip(versions, COLOURS, strict=False)
    ]
    for measure, [axes] in zip(measures, figure.subplots(len(measures), squeeze=False), strict=True):
        rates = [each["measures"][measure] for each in versions]
        _rates(axes, f"{title_of(measure)}, of {rates[0]['of']} held-out replies", rates, colours)
        axes.set_yticklabels([label_of(each) for each in versions])
    return figure


def _methods(report: Json) -> Figure:
    groups = [list(group) for _, group in itertools.groupby(report["results"], lambda each: each["persona"])]
    height = max(2.4, 1.2 + 0.4 * len(groups[0]))
    figure = Figure(figsize=(14, 0.9 + height * len(groups)), layout="constrained")
    for results, row in zip(groups, figure.subplots(len(groups), 4, squeeze=False), strict=True):
        palette = itertools.cycle(COLOURS)
        colours = [next(palette) if result["train"] else GREY for result in results]
        _counts(row[0], results, colours, report["cap"])
        for axes, measure, title in (
            (row[1], "held_out", "Held-out pass rate"),
            (row[2], "accuracy", "Task accuracy"),
        ):
            _rates(axes, title, [result[measure]["after"] for result in results], colours)
            before = [result[measure]["before"]["rate"] for result in results]
            axes.scatter(before, range(len(results)), s=110, facecolors="none", edgecolors=colours)
        _curves(row[3], results, colours)
    marker = partial(Line2D, [], [], linestyle="", color="black")
    legend = [
        marker(marker="o", markerfacecolor="none", markersize=10, label="before"),
        marker(marker="o", label="after"),
        marker(marker=">", label="some run reached the cap without adapting"),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _rows(axes: Axes, title: str, count: int) -> None:
    axes.set_title(title, loc="left", fontsize=11, parse_math=False)
    axes.set_yticks(range(count), [""] * count)
    axes.set_ylim(count - 0.5, -0.5)


def _point(axes: Axes, row: int, value: float, figure: Json, colour: str, marker: str = "o") -> None:
    if figure["low"] is not None:
        axes.hlines(row, figure["low"], figure["high"], colors=colour, linewidth=2)
    axes.plot(value, row, marker=marker, color=colour)


def _rates(axes: Axes, title: str, rates: Sequence[Json], colours: Sequence[str]) -> None:
    _rows(axes, title, len(rates))
    for row, (rate, colour) in enumerate(zip(rates, colours, strict=True)):
        _point(axes, row, rate["rate"], rate, colour)
    axes.set_xlim(-0.05, 1.05)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _counts(axes: Axes, results: Sequence[Json], colours: Sequence[str], cap: int) -> None:
    _rows(axes, "Conversations to adapt", len(results))
    for row, (result, colour) in enumerate(zip(results, colours, strict=True)):
        figure = result["conversations"]
        _point(axes, row, figure["mean"], figure, colour, "o" if figure["adapted"] == figure["of"] else ">")
    axes.set_yticklabels([result["method"].replace(" ", "\n") for result in results], parse_math=False)
    axes.set_ylabel(results[0]["persona"], fontsize=12, fontweight="bold", parse_math=False)
    axes.set_xlim(0, min(cap * 1.05, axes.get_xlim()[1] * 1.1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _curves(axes: Axes, results: Sequence[Json], colours: Sequence[str]) -> None:
    axes.set_title(f"First replies passing, of the last {ADAPTED_AFTER}", loc="left", fontsize=11)
    for result, colour in zip(results, colours, strict=True):
        curve = learning_curve([run["first_replies_passed"] for run in result["runs"]])
        axes.plot(range(1, len(curve) + 1), curve, color=colour, marker=".", alpha=0.85)
    axes.set_ylim(-0.05, 1.05)
    axes.set_xlabel("conversation")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def learning_curve(runs: Sequence[Sequence[bool]]) -> list[float]:
    """After each conversation, the recent pass rate, averaged over runs. A stopped run keeps its last."""
    return [
        statistics.fmean(sum(run[:end][-ADAPTED_AFTER:]) / ADAPTED_AFTER for run in runs)
        for end in range(1, max(map(len, runs)) + 1)
    ]
