"""Build the judge that the settings ask for."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from openclaw.codec import Codec
from openclaw.config import Config
from openclaw.config.model import ModelConfig
from openclaw.engine.client import EngineClient
from openclaw.engine.remote import door_client
from openclaw.records import BASE, Verdict
from openclaw.scoring.case import Case
from openclaw.scoring.external import ExternalModel
from openclaw.scoring.judge import Judge
from openclaw.scoring.label import LabelJudge
from openclaw.scoring.reasoning import ReasoningJudge
from openclaw.scoring.served import ServedModel
from openclaw.store import Store


@asynccontextmanager
async def open_judge(config: Config, store: Store, *, hints: bool) -> AsyncIterator[Judge]:
    """`store` is where our own engines announce themselves. Without `hints`, none is asked for."""
    settings = config.judge
    if settings.url is not None:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            yield _without_secrets(
                ReasoningJudge(ExternalModel(session, settings.url, settings), settings, hints=hints)
            )
        return

    if settings.launch and settings.model:
        launched = ModelConfig.model_validate({"name": settings.model})
        client = EngineClient(lambda: store.runtime.find("judge-engine"))
        model = ServedModel(client, Codec.load(launched), settings, name=None)
    else:
        client = door_client(store)
        model = ServedModel(client, Codec.load(config.model), settings, name=BASE)
    async with client:
        yield LabelJudge(model) if settings.kind == "label" else ReasoningJudge(model, settings, hints=hints)


def _without_secrets(judge: Judge) -> Judge:
    """Redacts the whole case, before the judge shortens it and so could cut a secret past recognition."""

    async def redacting(case: Case) -> Verdict:
        return await judge(await asyncio.to_thread(case.redacted))

    return redacting
