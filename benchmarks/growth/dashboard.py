"""The status and the dashboard, from real gateways. These routes never call the engine, which is scripted."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import httpx

from benchmarks.figure import Figure
from benchmarks.growth.compare import median_ms
from openclaw.gateway.admin import PATHS
from openclaw.model.hub import model_folder
from openclaw.store import Store
from tests.gateway.harness import gateway_config, running
from tests.support.models import GRANITE
from tests.support.scripted_engine import ScriptedEngine

ROUNDS = 20
LIMIT_MS = 200
_STATIC = [path for path in PATHS if path != "/ui/"]
_VIEWS = {
    "`GET /api/status`": (["/api/status"], LIMIT_MS),
    "The dashboard's first page": ([*_STATIC, "/api/status", "/api/lessons"], LIMIT_MS),
    "Its list of versions": (["/api/status", "/api/versions?limit=20"], LIMIT_MS),
    "Its list of conversations": (["/api/status", "/api/sessions"], LIMIT_MS),
    "A search that finds nothing": (["/api/sessions?q=nowhere"], LIMIT_MS),
    "A search too short for the index": (["/api/sessions?q=zq"], LIMIT_MS),
    "A search for words that every turn holds": (["/api/sessions?q=take+it+slowly"], LIMIT_MS),
}


def answers(small: Store, large: Store) -> Iterator[Figure]:
    model = model_folder(GRANITE, weights=False)
    with ScriptedEngine(model).serving() as engine_url, ExitStack() as stack:
        clients = [
            stack.enter_context(running(gateway_config(store.data_dir, model, engine_url))).http
            for store in (large, small)
        ]
        for name, (paths, limit) in _VIEWS.items():
            works = (partial(_fetch, http, paths) for http in clients)
            yield Figure(name, *median_ms(*works, ROUNDS), "ms", limit=limit)


def _fetch(http: httpx.Client, paths: list[str]) -> None:
    for path in paths:
        http.get(path).raise_for_status()
