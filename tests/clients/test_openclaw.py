import json

import pytest

from openclaw.store.shard_format import read_shard
from tests.clients.openclaw_client import OpenClaw
from tests.support.loop import cli, running
from tests.support.models import GRANITE

QUESTION = "What is the capital of France?"
CORRECTION = "No, that is too long. Answer with one word only."
ERRAND = "Use the read tool to read the file notes.txt."
NOTE = "The parcel arrives on Thursday."


@pytest.mark.slow
@pytest.mark.timeout(2400)
def test_the_real_client_needs_only_what_connect_prints(tmp_path):
    key = {"OPENCLAW_RL_API_KEY": "key-that-stays-private"}
    client = OpenClaw(tmp_path / "home", key)
    (client.workspace / "notes.txt").write_text(NOTE)

    with running("capture", tmp_path, f"model.name={GRANITE}", "gateway.temperature=0", env=key) as loop:
        printed = cli("connect", "--json", *loop.arguments, env=key).stdout
        client.run("config", "patch", "--stdin", stdin=json.dumps(json.loads(printed)["openclaw"]))
        replies = [client.say(words) for words in (QUESTION, CORRECTION, ERRAND)]
        status = loop.wait_for(lambda status: not status["turns"]["waiting_for_verdict"])
        assert loop.stop() == 0

    rows = [row for shard in loop.data_dir.glob("shards/**/*.arrow") for row in read_shard(shard)]
    answered, corrected, called = sorted(rows, key=lambda row: row.turn.turn_index)[:3]
    assert "Paris" in replies[0]
    assert [row.turn.request for row in (answered, corrected, called)] == [QUESTION, CORRECTION, ERRAND]
    assert (answered.next_state.role, answered.next_state.text) == ("user", CORRECTION)
    assert (corrected.next_state.role, corrected.next_state.text) == ("user", ERRAND)
    assert [call["function"]["name"] for call in called.turn.reply["tool_calls"]] == ["read"]
    assert called.next_state.role == "tool"
    assert NOTE in called.next_state.text

    assert len({row.turn.session_id for row in rows}) == 1
    assert status["links"] == {"affinity": status["turns"]["captured"]}
    assert status["turns"]["waiting"] == 1
    assert status["alerts"] == {}
    assert max(len(row.turn.prompt_ids) for row in rows) < 4000
