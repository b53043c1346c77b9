"""An OTLP/HTTP receiver on loopback, which can also refuse or hang."""

import asyncio
from contextlib import contextmanager

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from openclaw.engine.http_server import LOOPBACK, bind, serve, url_of
from tests.support.background import in_background


class Collector:
    def __init__(self):
        self.status, self.hanging = 200, False
        self.paths = []
        self.bodies = []
        """Of every request, and `accepted` of those that got a 200."""
        self.accepted = []

    def spans(self, name=None):
        """Each as its attributes, with `name`, `service`, `start` and `end`."""
        return [
            _values(span.attributes)
            | {"name": span.name, "start": span.start_time_unix_nano, "end": span.end_time_unix_nano}
            | {"service": _values(resource.resource.attributes)["service.name"]}
            for body in self.accepted
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for span in resource.scope_spans[0].spans
            if name in (None, span.name)
        ]

    @contextmanager
    def serving(self):
        sock = bind(LOOPBACK, 0)
        self.url = url_of(sock)
        routes = [Route("/{path:path}", self._receive, methods=["GET", "POST"])]
        with in_background(serve(Starlette(routes=routes), sock)):
            try:
                yield self
            finally:
                self.hanging = False

    async def _receive(self, request):
        body = await request.body()
        self.paths.append(request.url.path)
        self.bodies.append(body)
        while self.hanging:
            await asyncio.sleep(0.01)
        if request.headers["content-type"] != "application/x-protobuf":
            return Response(status_code=415)
        if self.status == 200:
            self.accepted.append(body)
        return Response(status_code=self.status, headers={"location": "/elsewhere"})


def _values(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


def samples(text):
    """What Prometheus would read from a scrape."""
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]
