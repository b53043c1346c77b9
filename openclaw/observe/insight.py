"""Convert a session summary for RL-Insight's `agent_loop_trajectory` dashboard. Needs the extra `insight`.

The package `rl_insight` builds the spans and gauges, and its own client would hand them to a Ray actor.
Here they are collected instead, so that `export` can send them and know whether they arrived.

In that dashboard a *sample* is one of our sessions, a *session* is a part of it of up to 32 turns, and a
*trajectory* is a chain within the part. The *step* is the depth of the version that served the part's first
turn. "Reward posted" means that a version learned from the turn.
"""

import hashlib
import json
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from openclaw.observe.summary_schema import Generation, Summary
from openclaw.records import Json
from openclaw.store.outbox import Series
from openclaw.text.secrets import redact

# ruff: noqa: E402
# rl_insight imports Ray for its own client if it can. None in sys.modules makes that import fail.
sys.modules.setdefault("rl_insight.client.ray_monitor_client", None)  # type: ignore[arg-type]

import rl_insight  # type: ignore[import-untyped]
from rl_insight.client.base import register_monitor_client  # type: ignore[import-untyped]
from rl_insight.utils import MonitorDefaults, MonitorEventKind  # type: ignore[import-untyped]

PROJECT = "openclaw-rl"
MAX_CHARS = 2000

_MAX_SCANNED = 100_000
"""A regex holds the interpreter's lock, so a search through megabytes would stall every reply."""
_OTLP_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_recording_lock = threading.Lock()


@dataclass(frozen=True)
class Report:
    """What RL-Insight needs to show one part of a session."""

    spans: bytes
    """The body of an OTLP/HTTP request."""
    series: list[Series]
    """For Prometheus to scrape. The dashboard shows no span without them."""


def report(summary: Summary, experiment: str, step: int) -> Report:
    """Build the spans and gauges. `step` is the depth of the version that served the first generation."""
    with _recording(experiment) as events:
        _trace(summary, experiment, step)
    spans = [event for event in events if event["kind"] == MonitorEventKind.TRACE]
    # rl_insight stamps the session's span with the present time, but the session ended earlier.
    *generations, session = spans
    session["start_time_ns"] = min(span["start_time_ns"] for span in generations)
    session["end_time_ns"] = max(span["end_time_ns"] for span in generations)
    series = [
        Series(f"{MonitorDefaults.NAMESPACE}_{event['name']}", event["labels"])
        for event in events
        if event["kind"] == MonitorEventKind.GAUGE and event["name"].endswith("_info")
    ]
    return Report(_encode_spans(MonitorDefaults.NAMESPACE, summary.generations[0].id, spans), series)


@contextmanager
def _recording(experiment: str) -> Iterator[list[Json]]:
    """Collect the events that `rl_insight` emits inside the block."""
    events: list[Json] = []
    with _recording_lock:  # rl_insight keeps its state in globals
        register_monitor_client(PROJECT, lambda _: SimpleNamespace(apply_event=events.append))
        rl_insight.init(PROJECT, experiment, {"server": {"backend": PROJECT, "url": "unused"}})
        try:
            yield events
        finally:
            rl_insight.finish()


def _trace(summary: Summary, experiment: str, step: int) -> None:
    """Emit two spans for each generation, and then the span of the session."""
    generations = summary.generations

    def lane(chain_id: int) -> Any:
        return rl_insight.agent_loop_session(
            project=PROJECT,
            experiment_name=experiment,
            sample=_sample(summary),
            session=generations[0].index,
            traj=chain_id - 1,
            global_steps=step,
            session_id=_clean(summary.session_id),
        )

    chains: dict[int, list[Generation]] = {}
    for each in generations:
        chains.setdefault(each.chain_id, []).append(each)
        shared = lane(each.chain_id).identity | {"generation_id": each.id, "purpose": summary.purpose}
        _span("gateway_generation", each, shared | _generation(each))
        _span("agent_task", each, shared | _verdict(each))
    sources = {each.verdict.source.value for each in generations if each.verdict}
    lane(1).finish(
        trajectories=[
            SimpleNamespace(chain_id=chain_id, num_turns=len(chain), reward_score=sum(map(_reward, chain)))
            for chain_id, chain in chains.items()
        ],
        status="success",
        runner_name=_clean(summary.session_id),
        reward_source=",".join(sorted(sources)),
        finished=True,
    )


def _sample(summary: Summary) -> str:
    """The session's name in the dashboard.

    A client's id would not do: the name goes into Prometheus labels, and unescaped into regexes.
    """
    digest = hashlib.sha256(f"{summary.created_at} {summary.session_id}".encode()).hexdigest()
    return time.strftime(f"%Y%m%d-%H%M%S-{digest[:6]}", time.gmtime(summary.created_at))


def _generation(each: Generation) -> Json:
    """A row of the panel "Turn details", and a bar of "Trajectory Overview"."""
    calls = each.reply.tool_calls
    return {
        "monitor.trace_source": "gateway",
        "chain_id": each.chain_id,
        "turn": each.index + 1,
        "type": "tool" if calls else "llm",
        "tools": _clean_json(each.tools_called) if calls else "",
        "tool_args": _clean_json([call.arguments for call in calls]) if calls else "",
        "reasoning": _clean(each.reply.reasoning or ""),
        "content": _clean(each.reply.content),
        "prompt_tokens": each.prompt_tokens,
        "completion_tokens": each.completion_tokens,
        "finish_reason": "tool_calls" if calls and each.finish_reason == "stop" else each.finish_reason,
        "status": "success",
        "parent_id": each.parent_id or "",
        "link": each.link.value,
        "superseded": each.superseded,
        "policy_version": each.policy_version,
    }


def _verdict(each: Generation) -> Json:
    """A row of the panel "Task Summary". It has no `turn`, which would put it in the other panels too."""
    verdict, training = each.verdict, each.training
    return {
        "monitor.trace_source": "task",
        "task_name": _clean(each.request),
        "status": each.outcome.value,
        "error": each.reason.value if each.reason else "",
        "reward": _reward(each),
        "accuracy": "",
        "finished": each.finish_reason == "stop",
        "reward_posted": training is not None,
        "reward_source": verdict.source.value if verdict else "",
        "votes": json.dumps(verdict.votes) if verdict else "",
        "hints": _clean("\n".join(verdict.hints)) if verdict else "",
        "next_state": _clean(each.next_state.text) if each.next_state else "",
        "trained_version": training.version if training else "",
        "trained_step": training.step if training else "",
        "flow_run": (training.flow_run or "") if training else "",
    }


def _span(name: str, each: Generation, attributes: Json) -> None:
    start, end = each.created_at, each.created_at + max(each.duration_s, 0)
    rl_insight.trace_span(
        name=name, start_time_ns=int(start * 1e9), end_time_ns=int(end * 1e9), attributes=attributes
    )


def _reward(each: Generation) -> float:
    return each.verdict.reward if each.verdict else 0.0


def _clean(text: str) -> str:
    """Redact the text, and cut it to `MAX_CHARS`."""
    if len(text) > _MAX_SCANNED:  # only its start is sent, far from where the cut may have halved a secret
        return redact(text[:_MAX_SCANNED])[:MAX_CHARS]
    return redact(text, MAX_CHARS)


def _clean_json(value: Any) -> str:
    """Redact each string, since escaping hides a secret, and then the JSON, where a key may label one."""
    return _clean(json.dumps(_clean_strings(value), ensure_ascii=False))


def _clean_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {_clean(key): _clean_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_clean_strings(item) for item in value]
    return _clean(value) if isinstance(value, str) else value


def _encode_spans(service: str, key: str, events: Sequence[Json]) -> bytes:
    """The body of an OTLP/HTTP request. The spans' ids come from `key`, so a retry repeats them.

    OpenTelemetry's exporter takes proxies and headers from the environment, and drops what it cannot send.
    """
    request = ExportTraceServiceRequest()
    resource = request.resource_spans.add()
    resource.resource.attributes.extend(_attributes({"service.name": service}))
    spans = resource.scope_spans.add().spans
    for number, event in enumerate(events):
        digest = hashlib.sha256(f"{key} {number}".encode()).digest()
        spans.add(
            trace_id=digest[:16],
            span_id=digest[16:24],
            name=event["name"],
            start_time_unix_nano=event["start_time_ns"],
            end_time_unix_nano=event["end_time_ns"],
            attributes=_attributes(event["attributes"]),
        )
    return bytes(request.SerializeToString())


def _attributes(values: Json) -> list[KeyValue]:
    pairs = [KeyValue(key=key) for key in values]
    for pair, value in zip(pairs, values.values(), strict=True):
        setattr(pair.value, _OTLP_FIELDS[type(value)], value)
    return pairs
