"""Writes `data_dir.tar.gz` with the first release, whose gateway and store do all the writing.

Run it in a checkout of b6659c3: `PYTHONPATH=. python THIS_FILE`. The adapters are stand-ins of a few bytes.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from openclaw.records import Check, Exclusion, Standing, Verdict, Version
from openclaw.store import forgetting, upkeep
from tests.gateway.harness import gateway_config, history, running
from tests.support.models import tiny_model
from tests.support.scripted_engine import ScriptedEngine


def fill(gateway):
    store, names = gateway.store, {}

    def corrected(name, reward=-1.0):
        names[name] = gateway.chat(history(f"About {name}."), f"On {name}.", session_id=name)
        gateway.chat(history(f"About {name}.", f"On {name}.", f"Fix {name}."), session_id=name)
        if reward is not None:
            store.turns.record_verdict(names[name], Verdict(reward, (int(reward),), (f"Fix {name}.",)))
            store.shards.seal()

    def train(name):
        corrected(name)
        parent = store.versions.current()
        with store.versions.write_candidate(parent) as (version, folder):
            for file in ("adapter_model", "optimizer"):
                save_file({"weight": np.ones(4, "f4")}, folder / f"{file}.safetensors")
            (folder / "adapter_config.json").write_text('{"r": 16, "lora_alpha": 32}')
            (folder / "probe.json").write_text('{"trained": [-1.0], "base": [-2.0]}')
        depth = store.versions.depth(parent) + 1
        store.versions.publish(Version(version, parent, depth, 0.0, "distill", 1, {}), store.turns.ready(1))
        names[f"version {name}"] = version

    store.bind_model("model")
    for name in ("first", "second", "bad"):
        train(name)
    store.versions.promote(store.versions.previous())  # all that `rollback` did
    train("branch")
    train("worse")
    train("worst")
    store.versions.promote(names["version branch"])

    corrected("rejected")
    checks = (Check("empty", False, "it said nothing"),)
    store.versions.add(
        Version(
            "v4-0a", names["version branch"], 4, 0.0, "distill", 1, {}, Standing.REJECTED, checks, kept=False
        )
    )
    store.turns.exclude(store.turns.ready(1), Exclusion.REJECTED)
    corrected("forgotten")
    forgetting.forget(store, session_id="forgotten")

    names["rated"] = gateway.chat(history("About rated."), session_id="rated")
    gateway.http.post("/v1/feedback", json={"id": names["rated"], "score": -1, "text": "Fix rated."})
    names["expired"] = gateway.chat(history("About expired."), "On expired.")
    store.sessions.expire(idle_s=0)
    store.shards.seal()
    upkeep.compact(store, quiet_s=0)

    corrected("ready")
    corrected("judging", reward=None)
    names["open"] = gateway.chat(history("About open."), "On open.")
    return names | {"status": gateway.status()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        data_dir, engine = Path(folder, "data"), ScriptedEngine(tiny_model())
        with engine.serving() as url, running(gateway_config(data_dir, tiny_model(), url), engine) as gateway:
            (data_dir / "names.json").write_text(json.dumps(fill(gateway)))
        gateway.store.ledger.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with tarfile.open(Path(__file__).with_name("data_dir.tar.gz"), "w:gz") as archive:
            for name in ("ledger.sqlite", "shards", "versions", "names.json"):
                archive.add(data_dir / name, name)
