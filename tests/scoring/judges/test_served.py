import asyncio
from dataclasses import replace

import pytest

from openclaw.config import Config
from openclaw.config.learning import JudgeConfig
from openclaw.engine.client import Chunk, EngineInfo
from openclaw.records import BASE
from openclaw.scoring.judges.base import JudgeError
from openclaw.scoring.judges.factory import open_judge
from openclaw.scoring.judges.reasoning import ReasoningJudge
from openclaw.scoring.judges.served import ServedModel
from openclaw.store.locks import Address
from tests.scoring.scripted_judge import CASE
from tests.support.engines import builtin_engine


def test_both_judges_run_on_a_launched_engine(store, tiny_model):
    async def verdict(kind):
        settings = {"kind": kind, "launch": True, "model": str(tiny_model), "max_tokens": 16}
        async with open_judge(Config(judge=settings), store, hints=True) as judge:
            return await judge(CASE)

    with builtin_engine(tiny_model) as url, store.runtime.announce("judge-engine", Address(url)):
        assert len(asyncio.run(verdict("label")).votes) == 1
        with pytest.raises(JudgeError, match="no readable verdict"):  # the model is random
            asyncio.run(verdict("reasoning"))


def test_a_turn_is_fitted_to_the_window_and_a_cut_answer_is_no_vote(tiny_model, codec):
    endings = [(r"\boxed{-1}", "stop"), (r"\boxed{1}", "length"), (r"\boxed{1}", "length")]

    class SmallEngine:
        async def info(self):
            return EngineInfo("model", 700)

        async def generate(self, model, prompt_ids, sampling, *, stop_ids):
            assert (model, len(prompt_ids) + sampling.max_tokens) == (BASE, 700)
            text, reason = endings.pop()
            ids = codec.encode_text(text) + [stop_ids[0]] * (reason == "stop")
            return Chunk(ids, [-1.0] * len(ids), reason)

    judge = ReasoningJudge(ServedModel(SmallEngine(), codec, JudgeConfig(), BASE), JudgeConfig(), hints=False)
    long = replace(CASE, reply="word " * 9999)
    assert asyncio.run(judge(long)).votes == (-1,)
