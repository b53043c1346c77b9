"""What `doctor` asks of the judge."""

import aiohttp

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.scoring.external import ExternalModel
from openclaw.scoring.judge import JudgeError
from openclaw.scoring.label_questions import FITTED_MODEL

_TIMEOUT_S = 30.0


async def check_judge(config: Config) -> str:
    """Say who judges. An external judge is asked for a few tokens, which proves its URL, key and model."""
    judge = config.judge
    if judge.url is None:
        model = f"{judge.model}, launched here" if judge.launch else "the frozen base model"
        return f"The {judge.kind} judge runs on {model}. {caveat(config)}".strip()
    brief = judge.model_copy(update={"max_tokens": 16, "timeout_s": min(judge.timeout_s, _TIMEOUT_S)})
    async with aiohttp.ClientSession() as session:
        external = ExternalModel(session, judge.url, brief)
        try:
            await external.answers("Reply with one word: ready", 1)
        except JudgeError as error:
            raise UserError(str(error)) from error
    return f"The external judge {external.name} answers."


def caveat(config: Config) -> str:
    """Empty, unless the label judge is to run on a model that it was not fitted to."""
    if config.judge.kind != "label" or FITTED_MODEL in (config.judge.model or config.model.name):
        return ""
    return (
        f"The label judge was fitted to {FITTED_MODEL}. "
        "Measure it on this model with `openclaw-rl judge FILE`, or set judge.url."
    )
