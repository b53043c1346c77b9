"""What `up` asks of a model hub, here a small one on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants

from openclaw.config import load_config
from openclaw.errors import UserError
from openclaw.model.hub import model_folder
from openclaw.runtime.preparing import prepare

COMMIT = "a" * 40
WEIGHTS = {"model.safetensors": "weights", "consolidated.safetensors": "again", "original/a.json": "{}"}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = urlsplit(self.path).path, self.server.files
        if "/tree/" in path:
            listed = [
                {"type": "file", "path": name, "size": len(files[name]), "oid": COMMIT} for name in files
            ]
            self._send(200, json.dumps(listed))
        elif path.startswith("/api/"):
            names = [{"rfilename": name} for name in files]
            self._send(200, json.dumps({"id": "some/model", "sha": COMMIT, "siblings": names}))
        elif self.server.is_gated:
            self._send(401, "", {"X-Error-Code": "GatedRepo"})
        else:
            self.server.asked.add(name := path.partition(f"/{COMMIT}/")[2])
            etag = hashlib.sha1(name.encode()).hexdigest()
            self._send(200, files[name], {"X-Repo-Commit": COMMIT, "ETag": etag})

    def do_HEAD(self):
        self.do_GET()

    def _send(self, status, text, headers=()):
        self.send_response(status)
        for name, value in (dict(headers) | {"Content-Length": len(text)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode() * (self.command == "GET"))


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked, server.is_gated = {"config.json": "{}"} | WEIGHTS, set(), False
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_further_templates_are_downloaded_and_second_copies_are_not(hub):
    hub.files["additional_chat_templates/tool_use.jinja"] = "template"
    folder = model_folder("some/model", weights=True)
    assert hub.asked == {"config.json", "model.safetensors", "additional_chat_templates/tool_use.jinja"}
    assert all((folder / name).read_text() == hub.files[name] for name in hub.asked)


def test_a_gated_model_gets_the_advice_to_log_in(hub):
    hub.is_gated = True
    with pytest.raises(UserError, match=r"some/model is gated.*hf auth login"):
        model_folder("some/model", weights=False)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"model_type": "unheard_of"}, "the architecture 'unheard_of'"),
        ({"model_type": "llama", "quantization_config": {"quant_method": "awq"}}, "quantised with awq"),
        ({"model_type": "gpt_oss"}, "attention sinks"),
    ],
)
def test_a_model_that_we_cannot_run_is_refused_by_name_before_its_weights_download(hub, store, settings, why):
    hub.files["config.json"] = json.dumps(settings)
    with pytest.raises(UserError, match=f"some/model.*{why}"):
        prepare(load_config(["model.name=some/model", "model.device=cpu"]), store, ["engine"])
    assert hub.asked == {"config.json"}
