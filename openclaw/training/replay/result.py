"""How a replay ends: one candidate version in the store, and a report in which the counts add up."""

import time
from collections import Counter

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.records import Json, Standing, Version
from openclaw.store import STORE_ERRORS, Store
from openclaw.store.replay_work import Plan, ReplayWork
from openclaw.training.learner import Update
from openclaw.training.replay.position import Position


def record(
    config: Config, store: Store, work: ReplayWork, position: Position, update: Update, flow_run: str | None
) -> None:
    """No turn's state changes, and nothing is served."""
    name, parent = position.version, config.replay.start
    assert name
    planned = work.plan().turn_ids
    learned = [planned[turn] for turn in position.trained()]
    version = Version(
        name,
        parent,
        position.parent_depth + position.steps,
        time.time(),
        config.train.method,
        len(learned),
        update.metrics,
        Standing.CANDIDATE,
        origin="replay",
        flow_run=flow_run,
    )
    store.versions.remove_files(name)  # an earlier attempt may have come this far
    try:
        with store.versions.write(name, parent) as folder:
            update.save(folder)
        with store.ledger.transaction():
            work.require()  # in here, so that `forget` either stops us or finds the version
            store.versions.add(version, learned)
            store.health.count("replay", "turns", len(learned))
    except (UserError, *STORE_ERRORS):
        store.versions.remove_files(name)
        raise
    store.versions.prune(config.retention.versions)


def left_out(plan: Plan, position: Position) -> dict[str, int]:
    return dict(sorted((Counter(plan.left_out) + position.left_out()).items()))


def report(config: Config, plan: Plan, position: Position) -> Json:
    return {
        "version": position.version,
        "parent": config.replay.start,
        "method": config.train.method,
        "epochs": config.replay.epochs,
        "steps": position.steps,
        "turns": {
            "stored": len(plan.turn_ids) + sum(plan.left_out.values()),
            "trained": len(position.trained()),
            "left_out": left_out(plan, position),
            "duplicates": plan.duplicates,
        },
        "agreement": {
            "turns": int(position.agreement.weights.get("gap", 0)),
            "gap": position.agreement.result().get("gap"),
        },
        "corrupt_shards": position.corrupt,
        "metrics": position.means.result(),
    }
