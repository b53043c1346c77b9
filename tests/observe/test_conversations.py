import pytest

from openclaw.observe import conversations
from openclaw.observe.conversations import sessions_page
from openclaw.store import Store
from tests.observe.stores import judged


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data", durable=False)


def every_page(store, **options):
    pages = [sessions_page(store, **options)]
    while pages[-1]["next"]:
        pages.append(sessions_page(store, cursor=pages[-1]["next"], **options))
    return [[each["session_id"] for each in page["sessions"]] for page in pages]


def test_pages_give_each_session_once_even_when_their_times_tie(store):
    for name in "abcde":
        judged(store, [1], session_id=name)
    judged(store, [-1], session_id="b")
    assert every_page(store, limit=2) == [["b", "e"], ["d", "c"], ["a"]]
    assert sessions_page(store)["sessions"][0]["rewards"] == [1, -1]
    store.ledger.execute("UPDATE sessions SET last_seen = 5.1")
    assert every_page(store, limit=2) == [["e", "d"], ["c", "b"], ["a"]]


@pytest.mark.parametrize("seal", [False, True])
def test_search_reads_requests_replies_hints_and_ids(store, seal):
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": {"path": "plan.txt"}}}
    reply = {"role": "assistant", "content": "Nul\0 left", "tool_calls": [call]}
    (turn,) = judged(store, [-1], session_id="Team/Ünï", request="Où est\n la gare (50%)?", reply=reply)
    store.feedback.give(turn.turn_id, score=-1.0, text="Use a map.")
    judged(store, [1], session_id="other", seal=seal)
    for query in ("OÙ est la", "(50%)?", "left", "plan.txt", "a map", "team/ü"):
        (found,) = sessions_page(store, query=query)["sessions"]
        assert (found["title"], found["match"]["turn_id"]) == ("Où est la gare (50%)?", turn.turn_id)
    assert every_page(store, query=".*") == [[]]
    assert every_page(store, query="hm.", limit=1) == [["other"], ["Team/Ünï"]]


def test_a_search_is_bounded_and_goes_on_from_its_cursor(store, monkeypatch):
    monkeypatch.setattr(conversations, "_BATCH", 2)
    monkeypatch.setattr(conversations, "SEARCH_TURNS", 4)
    monkeypatch.setattr(conversations, "SEARCH_S", 600)
    judged(store, [1], session_id="old", request="needle")
    judged(store, [1] * 8, session_id="long", seal=True)
    assert every_page(store, query="needle") == [[], [], ["old"]]


def test_a_damaged_shard_costs_the_list_only_a_title(store):
    judged(store, [1], session_id="damaged", seal=True)
    (shard,) = store.shards.folder.rglob("*.arrow")
    shard.write_bytes(shard.read_bytes()[:200])
    judged(store, [1], session_id="sound", seal=True)
    assert [each["title"] for each in sessions_page(store)["sessions"]] == ["How do I boil an egg?", ""]
