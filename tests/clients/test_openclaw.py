"""The real OpenClaw client, unpatched, against the real default model."""

import json

import pytest

from openclaw.store.shard_format import read_shard
from tests.clients.confinement import KEY, Confined
from tests.support.loop import cli, running
from tests.support.models import GRANITE

QUESTION = "Hello! Who are you?"
CORRECTION = "No, that is too long. Answer in three words."
OFFLINE_SETTINGS = {
    "update": {"checkOnStart": False},
    "telemetry": {"enabled": False},
    "discovery": {"mdns": {"mode": "off"}},
    "plugins": {"enabled": False},
    "tools": {"fs": {"workspaceOnly": True}},  # whatever path the model makes up
    "models": {"mode": "replace", "catalogRefresh": {"enabled": False}},
}
OFFLINE_VARIABLES = {f"OPENCLAW_{name}": "1" for name in ("NO_AUTO_UPDATE", "DISABLE_BONJOUR", "OFFLINE")}
SAY = 'openclaw agent --local --session-id chat --message "$1"'


@pytest.mark.client
@pytest.mark.timeout(2400)
def test_the_real_client_needs_only_what_connect_prints(tmp_path):
    """The prompt holds the time and a path, so the replies vary. Nothing here rests on their wording."""
    with running("capture", tmp_path, f"model.name={GRANITE}", "gateway.temperature=0", env=KEY) as loop:
        client = Confined("openclaw", tmp_path, loop.url, OFFLINE_VARIABLES)
        client.write("~/.openclaw/openclaw.json", json.dumps(OFFLINE_SETTINGS))
        notes = client.write("~/.openclaw/workspace/notes.txt", "The parcel arrives on Thursday.")
        errand = f"Use the read tool on the file {notes}"
        printed = cli("connect", "--json", *loop.arguments, env=KEY).stdout
        client.run("openclaw config patch --stdin", stdin=json.dumps(json.loads(printed)["openclaw"]))
        shown = {words: client.run(SAY, words) for words in (QUESTION, CORRECTION, errand)}
        status = loop.wait_for(lambda status: not status["turns"]["waiting_for_verdict"])
        assert loop.stop() == 0

    rows = [row for shard in loop.data_dir.glob("shards/**/*.arrow") for row in read_shard(shard)]
    rows.sort(key=lambda row: row.turn.turn_index)
    answers = [row for row in rows if row.next_state.role == "user"]
    assert [(row.turn.request, row.next_state.text) for row in answers] == [
        (QUESTION, CORRECTION),
        (CORRECTION, errand),
    ]
    for row in answers:
        assert row.turn.reply["content"].split()[0] in shown[row.turn.request]
    calls = [row for row in rows if row not in answers]
    assert calls
    assert all(row.turn.reply["tool_calls"] and row.next_state.text for row in calls)

    assert len({row.turn.session_id for row in rows}) == 1
    assert status["links"] == {"affinity": len(rows) + 1}
    assert status["turns"]["waiting"] == 1
    assert status["alerts"] == {}
    assert len(rows[0].turn.prompt_ids) < 3000
