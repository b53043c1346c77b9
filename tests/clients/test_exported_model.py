"""An exported model in the real llama.cpp and vLLM, against its adapter under PEFT."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest
import torch

from openclaw.config.serving import ModelConfig
from openclaw.engine.client import EngineClient
from openclaw.model.codec import Codec
from openclaw.observe.model_export import export_model
from openclaw.store import Store
from tests.clients.packages import llama_cpp
from tests.support.engines import launched_engine, vllm_python
from tests.support.exporting import load, logprobs, publish_adapter, tiny_granite
from tests.support.loop import free_port
from tests.support.waiting import PATIENCE_S, eventually

pytestmark = pytest.mark.client

CHAT = [{"role": "user", "content": "Why is the sky blue?"}]


class Export:
    def __init__(self, folder):
        self._base, store = tiny_granite(folder / "base"), Store(folder / "data")
        name = publish_adapter(store, self._base)
        self._adapter = store.versions.folder(name)
        self.path = export_model(store, name, folder / "out", None, "auto").path
        self.prompt = Codec.load(ModelConfig(name=str(self._base))).encode_prompt(CHAT)

    def assert_is_the_adapter(self, reply, scores):
        """These log-probabilities of a reply are far nearer to the adapter's than to the base's."""
        to_adapter, to_base = (
            (every[range(len(self.prompt) - 1, len(every) - 1), reply] - torch.tensor(scores)).abs().mean()
            for every in (
                logprobs(load(self._base, each), self.prompt + reply) for each in (self._adapter, None)
            )
        )
        print(f"{to_adapter:.4f} nats a token from the adapter, and {to_base:.4f} from the base")
        assert to_adapter < min(0.05, to_base / 10)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return Export(tmp_path_factory.mktemp("export"))


def test_llama_cpp_converts_it_and_answers_as_the_adapter_does(export, tmp_path):
    programs, modules = llama_cpp()
    gguf, port = tmp_path / "model.gguf", free_port()
    convert = [programs / "convert_hf_to_gguf.py", export.path, "--outfile", gguf, "--outtype", "bf16"]
    subprocess.run([sys.executable, *convert], env=os.environ | {"PYTHONPATH": str(modules)}, check=True)
    serve = [programs / "llama-server", "-m", gguf, "--port", str(port), "--jinja", "-c", "256", "-t", "1"]
    with (
        subprocess.Popen(serve) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE_S, trust_env=False) as http,
    ):

        def is_ready():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return http.get("/health").is_success

        try:
            eventually(is_ready)
            request = {"messages": CHAT, "max_tokens": 16, "temperature": 0, "logprobs": True}
            answer = http.post("/v1/chat/completions", json=request).raise_for_status().json()
        finally:
            server.terminate()
    tokens = answer["choices"][0]["logprobs"]["content"]
    assert (answer["usage"]["prompt_tokens"], len(tokens)) == (len(export.prompt), 16)
    export.assert_is_the_adapter([each["id"] for each in tokens], [each["logprob"] for each in tokens])


def test_vllm_loads_it_and_scores_as_the_adapter_does(export):
    reply = list(range(1000, 1016))

    async def score(address):
        async with EngineClient(address) as engine:
            return await engine.score(str(export.path), export.prompt + reply, len(export.prompt))

    with launched_engine(export.path, kind="vllm", python=str(vllm_python())) as address:
        scores = asyncio.run(score(address))
    export.assert_is_the_adapter(reply, [each.logprob for each in scores])
