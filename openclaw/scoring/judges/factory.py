"""Build the judge that the settings ask for, and check it for `doctor`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from openclaw.config import Config
from openclaw.config.serving import ModelConfig
from openclaw.engine.client import EngineClient
from openclaw.engine.router.client import router_client
from openclaw.errors import UserError
from openclaw.model.codec import Codec
from openclaw.records import BASE, Verdict
from openclaw.scoring.judges.base import Case, Judge, JudgeError
from openclaw.scoring.judges.label import FITTED_MODEL, LabelJudge
from openclaw.scoring.judges.models import ExternalModel, ServedModel
from openclaw.scoring.judges.reasoning import ReasoningJudge
from openclaw.store import Store

_CHECK_TIMEOUT_S = 30.0


@asynccontextmanager
async def open_judge(config: Config, store: Store, *, hints: bool) -> AsyncIterator[Judge]:
    """Build the configured judge. `store` has our engines' addresses. Without `hints`, none is asked for."""
    settings = config.judge
    if settings.url is not None:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            yield _without_secrets(
                ReasoningJudge(ExternalModel(session, settings.url, settings), settings, hints=hints)
            )
        return

    if settings.launch and settings.model:
        launched = ModelConfig.model_validate({"name": settings.model})
        client = EngineClient(lambda: store.processes.find("judge-engine"))
        model = ServedModel(client, Codec.load(launched), settings, name=None)
    else:
        client = router_client(store)
        model = ServedModel(client, Codec.load(config.model), settings, name=BASE)

    async def judge(case: Case) -> Verdict:
        theirs = await model.for_person(case.person_id)
        if settings.kind == "label":
            return await LabelJudge(theirs)(case)
        return await ReasoningJudge(theirs, settings, hints=hints)(case)

    async with client:
        yield judge


def _without_secrets(judge: Judge) -> Judge:
    """Redact each case first: the judge shortens it, and a cut secret might no longer be recognised."""

    async def redacting(case: Case) -> Verdict:
        return await judge(await asyncio.to_thread(case.redacted))

    return redacting


async def check_judge(config: Config) -> str:
    """Describe the judge. An external one is asked for a few tokens, which tests its URL, key and model."""
    judge = config.judge
    if judge.url is None:
        model = f"{judge.model}, launched here" if judge.launch else "the frozen base model"
        return f"The {judge.kind} judge runs on {model}. {untested_model_warning(config)}".strip()
    brief = judge.model_copy(update={"max_tokens": 16, "timeout_s": min(judge.timeout_s, _CHECK_TIMEOUT_S)})
    async with aiohttp.ClientSession() as session:
        external = ExternalModel(session, judge.url, brief)
        try:
            await external.answers("Reply with one word: ready", 1)
        except JudgeError as error:
            raise UserError(str(error)) from error
    return f"The external judge {external.name} answers."


def untested_model_warning(config: Config) -> str:
    """A warning if the label judge would run on a model that it was not fitted to. Otherwise empty."""
    if config.judge.kind != "label" or FITTED_MODEL in (config.judge.model or config.model.name):
        return ""
    return (
        f"The label judge was fitted to {FITTED_MODEL}. "
        "Measure it on this model with `openclaw-rl judge FILE`, or set judge.url."
    )
