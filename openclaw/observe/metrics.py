"""`/metrics`: the ledger's figures, read at each scrape, and this process's request counters."""

import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from itertools import groupby

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from openclaw.observe.status import STAGES
from openclaw.records import Drop, Exclusion, Json, LessonState, Link, Omission, Standing
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.outbox import Outbox

_SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 150, 600)
_STATES = ("waiting_for_next_state", "waiting_for_verdict", "ready", "trained")


class Metrics:
    """The gateway's Prometheus metrics. No label comes from a client or from a conversation."""

    def __init__(self, store: Store) -> None:
        registry = self._registry = CollectorRegistry()
        self._seconds = Histogram(
            "openclaw_request_seconds",
            "Time from a request to its last token, by what became of it.",
            ["outcome"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._first_token = Histogram(
            "openclaw_first_token_seconds",
            "Time from a request to its first token.",
            buckets=_SECONDS,
            registry=registry,
        )
        self._tokens = Counter("openclaw_tokens", "Tokens served.", ["kind"], registry=registry)
        self._store = store

    def observe(
        self, outcome: str, seconds: float, first_token_s: float | None, prompt_tokens: int, reply_tokens: int
    ) -> None:
        """Count one generation. `outcome` is "captured" or a `Drop`. It touches memory only."""
        self._seconds.labels(outcome).observe(seconds)
        if first_token_s is not None:
            self._first_token.observe(first_token_s)
        self._tokens.labels("prompt").inc(prompt_tokens)
        self._tokens.labels("reply").inc(reply_tokens)

    def render(self, status: Json) -> tuple[bytes, str]:
        """The body and its content type. It reads the ledger, so call it off the event loop.

        `status` is the gateway's status document, which includes counts that could not be stored.
        """
        stored = CollectorRegistry()
        stored.register(_LedgerCollector(self._store, status))
        return generate_latest(self._registry) + generate_latest(stored), CONTENT_TYPE_LATEST


class _LedgerCollector(Collector):
    """The metrics that are read from the store at each scrape."""

    def __init__(self, store: Store, status: Json) -> None:
        self._store = store
        self._document = status

    def collect(self) -> Iterator[Metric]:
        try:
            families = [*self._versions(), *self._insight()]
        except STORE_ERRORS:
            families = []
        yield GaugeMetricFamily("openclaw_ledger_up", "Whether the ledger can be read.", int(bool(families)))
        yield from self._status()
        yield from families

    def _status(self) -> Iterator[Metric]:
        status = self._document
        turns, trainer = status["turns"], status["trainer"]
        yield _gauges(
            "turns", "Captured turns that are not excluded.", "state", {s: turns[s] for s in _STATES}
        )
        yield _gauges(
            "turns_excluded", "Excluded turns.", "reason", _with_zeros(Exclusion, turns["excluded"])
        )
        lessons = status["lessons"]
        yield _gauges("lessons", "Lessons by state.", "state", _with_zeros(LessonState, lessons))
        waiting = {what: lessons[f"waiting_to_be_{what}"] for what in ("drawn", "trained", "removed")}
        yield _gauges("lessons_waiting", "Words and lessons that wait.", "to_be", waiting)
        yield _counters(
            "drops", "Requests that left no turn.", "reason", _with_zeros(Drop, status["dropped"])
        )
        yield _counters(
            "left_out", "What the model was not shown.", "kind", _with_zeros(Omission, status["left_out"])
        )
        yield _gauges(
            "links", "Turns by how their session was found.", "link", _with_zeros(Link, status["links"])
        )
        yield _gauges(
            "stage_up", "Whether a stage runs.", "stage", {s: s in status["running"] for s in STAGES}
        )
        yield _gauges("trainer_phase", "1 for the trainer's phase.", "phase", {trainer["phase"]: 1})
        yield _gauges(
            "last_step", "Metrics of the last published step.", "metric", trainer.get("metrics", {})
        )
        yield GaugeMetricFamily(
            "openclaw_rejections_in_a_row",
            "Steps rejected since the last that was published.",
            trainer.get("rejected_in_a_row", 0),
        )
        yield _gauges("alert", "1 for each alert that is raised.", "name", dict.fromkeys(status["alerts"], 1))

    def _versions(self) -> Iterator[Metric]:
        versions = self._store.versions
        made = versions.counts()
        yield _gauges(
            "versions", "Versions by what the gate said of them.", "standing", _with_zeros(Standing, made)
        )
        yield GaugeMetricFamily(
            "openclaw_version_depth",
            "Steps from the base to the version being served.",
            versions.depth(versions.current()),
        )
        yield GaugeMetricFamily("openclaw_paused", "Whether learning is paused.", versions.is_paused())

    def _insight(self) -> Iterator[Metric]:
        by_name = sorted(Outbox(self._store).series(), key=lambda series: series.name)
        for name, members in groupby(by_name, lambda series: series.name):
            family = Metric(name, "An entry in RL-Insight's dashboard.", "gauge")
            for series in members:
                family.add_sample(name, series.labels, 1)
            yield family


def _with_zeros(names: type[StrEnum], counts: Mapping[str, int]) -> dict[str, int]:
    """A count for every name, since Prometheus's `increase` misses the first event of a new series."""
    return {name.value: counts.get(name, 0) for name in names}


def _gauges(name: str, help_: str, label: str, values: Mapping[str, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"openclaw_{name}", help_, labels=[label]), values)


def _counters(name: str, help_: str, label: str, values: Mapping[str, float]) -> Metric:
    return _filled(CounterMetricFamily(f"openclaw_{name}", help_, labels=[label]), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        # The ledger's JSON has null for what was not finite.
        family.add_metric([label], math.nan if value is None else value)
    return family
