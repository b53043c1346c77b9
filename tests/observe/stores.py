"""Fill a store with judged turns and served versions."""

from openclaw.records import Version
from tests.support.turns import add_judged, make_turn


def judged(store, rewards, version="base", session_id="session", seal=False, **fields):
    turns = []
    if "request" in fields:
        fields["messages"] = [{"role": "user", "content": fields["request"]}]
    for reward in rewards:
        index = store.sessions.next_index(session_id)
        turn = make_turn(session_id=session_id, turn_index=index, policy_version=version, **fields)
        turns.append(add_judged(store, turn, reward=reward, seal=False))
    if seal:
        store.shards.seal()
    return turns


def serve(store, name):
    parent = store.versions.current()
    with store.versions.write(name, "base"):
        pass
    store.versions.add(Version(name, parent, store.versions.depth(parent) + 1, 0.0, "rl", 1, {}))
    store.versions.promote(name)
