"""What `doctor` asks of the judge."""

import aiohttp

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.scoring.external import ExternalModel
from openclaw.scoring.judge import JudgeError

_TIMEOUT_S = 30.0


async def check_judge(config: Config) -> str:
    """Say who judges. An external judge is asked for a few tokens, which proves its URL, key and model."""
    judge = config.judge
    if judge.url is None:
        model = f"{judge.model}, launched here" if judge.launch else "the frozen base model"
        return f"The {judge.kind} judge runs on {model}."
    brief = judge.model_copy(update={"max_tokens": 16, "timeout_s": min(judge.timeout_s, _TIMEOUT_S)})
    async with aiohttp.ClientSession() as session:
        external = ExternalModel(session, judge.url, brief)
        try:
            await external.answers("Reply with one word: ready", 1)
        except JudgeError as error:
            raise UserError(str(error)) from error
    return f"The external judge {external.name} answers."
