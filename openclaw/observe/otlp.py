"""RL-Insight's span events as the body of an OTLP/HTTP request.

OpenTelemetry's own exporter takes proxies and headers from the environment, and drops what it cannot send.
"""

import hashlib
from collections.abc import Sequence

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from openclaw.records import Json

_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def encode_spans(service: str, key: str, events: Sequence[Json]) -> bytes:
    """Root spans, as the stock client sends them. Their ids come from `key`, so a retry repeats them."""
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
        setattr(pair.value, _FIELDS[type(value)], value)
    return pairs
