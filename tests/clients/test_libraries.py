"""Structured output through real libraries. The tiny model is random: only the grammar gives it form."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

from openclaw.model.codec import Codec
from tests.clients.confinement import Confined
from tests.clients.packages import installed
from tests.gateway.harness import gateway_config, running
from tests.gateway.test_structured import Weather
from tests.support.engines import builtin_engine

pytestmark = [pytest.mark.client, pytest.mark.timeout(2400)]


@pytest.fixture(scope="module")
def engine_url(tiny_model):
    with builtin_engine(tiny_model) as url:
        yield url


@pytest.mark.parametrize(
    ("name", "command", "requests", "linked"),
    [
        ("ai-sdk", "node with_ai_sdk.mjs", 9, 2),  # in Messages, it sends a call back as text
        ("langchain", "python with_langchain.py", 12, 0),
        ("pydantic-ai", "python with_pydantic_ai.py", 10, 5),
    ],
    ids=["ai-sdk", "langchain", "pydantic-ai"],
)
def test_every_way_of_asking_gets_an_answer_in_the_schema(
    tmp_path, tiny_model, codec, engine_url, name, command, requests, linked
):
    config = gateway_config(tmp_path / "data", tiny_model, engine_url)
    with patch.object(Codec, "load", return_value=codec), running(config) as gateway:
        client = Confined(name, tmp_path, gateway.url, {})
        shutil.copytree(Path(__file__).with_name("programs"), client.workspace, dirs_exist_ok=True)
        if command.startswith("node"):
            (client.workspace / "node_modules").symlink_to(installed(name).parent)
        results = json.loads(client.run(f"{command} {gateway.url}"))

        assert len([Weather.model_validate(result) for result in results.values()]) == requests
        assert [*gateway.feedback().values()] == ["And tomorrow?"] * linked
        reasons = gateway.store.ledger.execute("SELECT reason FROM turns").fetchall()
        assert [reason for (reason,) in reasons] == ["structured"] * requests
