import asyncio
import time
from dataclasses import replace
from email.utils import formatdate

import pytest
from aiohttp import web

from openclaw.config import Config, ConfigError, load_config
from openclaw.config.learning import JudgeConfig
from openclaw.engine.client import Chunk, EngineInfo
from openclaw.errors import UserError
from openclaw.records import BASE
from openclaw.scoring.judges.base import JudgeDown, JudgeError, JudgeMisconfigured
from openclaw.scoring.judges.factory import check_judge, open_judge
from openclaw.scoring.judges.models import ServedModel, retry_after_s
from openclaw.scoring.judges.reasoning import ReasoningJudge
from openclaw.store.locks import Address
from tests.scoring.scripted_judge import CASE, ask, in_order, refusal, scripted_judge
from tests.support.engines import builtin_engine

UP, DOWN = r"\boxed{1}", r"\boxed{-1}"


@pytest.mark.parametrize(
    ("root", "given"),
    [
        ("/v1", ""),
        ("/v1", "/v1/"),
        ("/v1", "/v1/chat/completions"),
        ("", ""),
        ("/api/v1", "/api"),
        ("/v1beta/openai", "/v1beta/openai"),
    ],
)
def test_the_url_may_be_given_with_or_without_v1(root, given):
    async def run():
        async with scripted_judge(lambda _: UP, root) as server:
            config = server.config(url=server.url + given, model=None, api_key="sesame")
            async with open_judge(config, None, hints=False) as judge:
                assert (await judge(CASE)).reward == 1
            assert [(a.body["model"], a.authorization) for a in server.asked] == [("listed", "Bearer sesame")]

    asyncio.run(run())


def test_a_server_that_ignores_n_is_asked_again():
    assert ask(in_order([UP], [DOWN], [DOWN]))[0].votes == (1, -1, -1)


@pytest.mark.parametrize(
    ("option", "message"),
    [("n", "'n' must be 1"), ("n", "Only one choice"), ("max_tokens", "Unsupported parameter: 'max_tokens'")],
)
def test_an_option_that_the_server_rejects_is_left_out_from_then_on(option, message):
    def script(asked):
        return refusal(400, message) if option in asked.body else [DOWN]

    verdict, asked = ask(script, hints=True)
    assert verdict.votes == (-1, -1, -1)
    assert [option in one.body for one in asked] == [True] + [False] * 6


def test_retry_after_is_honoured_and_costs_no_vote():
    verdict, asked = ask(in_order([UP], refusal(429, Retry_After="1"), [DOWN]))
    assert verdict.votes == (1, -1, -1)
    assert asked[2].at - asked[1].at >= 1


def test_a_long_retry_after_keeps_every_request_away():
    async def run():
        async with (
            scripted_judge(lambda _: refusal(429, Retry_After="600")) as server,
            open_judge(server.config(), None, hints=False) as judge,
        ):
            for _ in range(2):
                with pytest.raises(JudgeDown) as raised:
                    await judge(CASE)
                assert raised.value.retry_after_s > 300
            assert len(server.asked) == 1

    asyncio.run(run())


def test_retry_after_is_seconds_or_a_date():
    assert retry_after_s("1.5") == 1.5
    assert 300 < retry_after_s(formatdate(time.time() + 600, usegmt=True)) <= 600
    assert [retry_after_s(odd) for odd in ("", "soon", "-3", "nan", formatdate(0))] == [0] * 5
    assert retry_after_s("inf") == 3600


def test_a_timeout_is_an_error():
    with pytest.raises(JudgeDown, match="timeout_s"):
        ask(lambda _: asyncio.sleep(1, UP), timeout_s=0.05)


@pytest.mark.parametrize(
    "response",
    [
        lambda: web.Response(text="<html>"),
        lambda: web.json_response([]),
        lambda: web.json_response({"error": 1}),
    ],
)
def test_an_answer_that_is_no_completion_is_an_error(response):
    with pytest.raises(JudgeError, match=r"judge\.url"):
        ask(lambda _: response())


@pytest.mark.parametrize("status", [400, 401, 403, 404, 500])
def test_an_error_repeats_nothing_that_the_server_said(status):
    with pytest.raises(JudgeError, match=str(status)) as raised:
        ask(lambda asked: refusal(status, asked.authorization), api_key="sesame")
    assert "sesame" not in str(raised.value)
    assert isinstance(raised.value, JudgeMisconfigured) == (status in (401, 403, 404))


def test_the_check_makes_one_cheap_call_and_says_what_to_fix():
    async def run():
        async with scripted_judge(in_order("ready", refusal(401))) as server:
            assert "answers" in await check_judge(server.config())
            assert [one.body["max_tokens"] for one in server.asked] == [16]
            with pytest.raises(UserError, match=r"judge\.api_key"):
                await check_judge(server.config())
        assert "frozen base" in await check_judge(Config())

    asyncio.run(run())


@pytest.mark.parametrize(
    "settings",
    [
        ["judge.launch=true"],
        ["judge.model=m"],
        ["judge.url=http://127.0.0.1:1", "judge.kind=label"],
        ["judge.url=http://me:pw@127.0.0.1:1", "judge.api_key=k"],
        ["judge.url=http://127.0.0.1:1", "judge.api_key=k\r\nk"],
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(ConfigError, match=r"judge\."):
        load_config(settings)


def test_both_judges_run_on_a_launched_engine(store, tiny_model):
    async def verdict(kind):
        settings = {"kind": kind, "launch": True, "model": str(tiny_model), "max_tokens": 16}
        async with open_judge(Config(judge=settings), store, hints=True) as judge:
            return await judge(CASE)

    with builtin_engine(tiny_model) as url, store.processes.announce("judge-engine", Address(url)):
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
