import time

import pytest

from openclaw.observe import conversations
from openclaw.observe.conversations import sessions_page, transcript_page
from openclaw.records import NextState
from openclaw.store import Store, search
from openclaw.store.upkeep import Upkeep
from tests.gateway.harness import assistant, user
from tests.observe.stores import judged
from tests.support.turns import make_turn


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
def test_search_finds_words_in_any_order_wherever_they_were_said(store, seal):
    arguments = {"path": "plan.txt", "edits": [{"new": "one\ntwo"}]}
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": arguments}}
    reply = {"role": "assistant", "content": "Nul\0 left. 東京タワーへ行く 🍕! كَتَبَ", "tool_calls": [call]}
    request = "My locker's PIN is at the\n Café (50%)?"
    (turn,) = judged(store, [-1], session_id="Team/Ünï", request=request, reply=reply)
    assert every_page(store, query="map") == [[]]
    store.feedback.give(turn.turn_id, score=-1.0, text="Use a map.")
    judged(store, [1], session_id="auto-1f2e", seal=seal)
    for query, marked in {
        "pin lock": ["lock", "PIN"],
        "cafe": ["Café"],
        '"at the café"': ["at the Café"],
        "(50%)?": ["(50%)?"],
        "plan.txt": ["plan.txt"],
        "two": ["two"],
        "map": ["map"],
        "タワー": ["タワー"],
        "كتب": ["كَتَبَ"],
        "team/ü": ["Team/Ü"],
        "team": ["Team"],
    }.items():
        (found,) = sessions_page(store, query=query)["sessions"]
        match = found["match"]
        assert (found["title"], match["turn_id"]) == (" ".join(request.split()), turn.turn_id)
        assert [match["text"][start:end] for start, end in match["marks"]] == marked
    for query in (
        "auto",
        '"café the"',
        "pin egg",
        ".*",
        '"',
        "NEAR( OR",
        "folded: -",
        'a"b"c',
        "p%n",
        "p_n",
        "\0",
        "\ud800",
    ):
        assert every_page(store, query=query) == [[]]
    assert every_page(store, query="auto-1f") == [["auto-1f2e"]]


@pytest.mark.parametrize(
    ("said", "query", "marked"),
    [
        ("Deploy to heron-2 now", "HERON-2", "heron-2"),
        ("It fails with ECONNREFUSED", "connref", "CONNREF"),
        ("See /srv/app/config_v2.yaml", "pp/config_v", "pp/config_v"),
        ("Is C++ hard?", "++", "++"),
        ('Set name="x" there', 'name="x"', 'name="x"'),
        ("我明天去北京开会", "北京", "北京"),
        ("我家的猫很胖", "猫", "猫"),
        ("きのうねこを見た", "ねこ", "ねこ"),
        ("내일 서울에 갑니다", "서울", "서울"),
        ("ฉันชอบกินข้าวผัดมาก", "ข้าวผัด", "ข้าวผัด"),
        ("Die Hauptstraße", "STRASSE", "straße"),
        ("Cafe\u0301 ＡＢＣ", "abc", "ＡＢＣ"),
        ("I don’t know", "don't", "don’t"),
        ("one\n\t two", '"one  two"', "one two"),
        pytest.param("ß北 " * 9000 + "needle" + " é" * 200, "eedl", "eedl", id="far in"),
    ],
)
def test_search_finds_any_part_of_a_text(store, said, query, marked):
    (turn,) = judged(store, [1], session_id="a", request=said)
    judged(store, [1], session_id="b", request="heron 2 京北 see app, config")
    (found,) = sessions_page(store, query=query)["sessions"]
    match = found["match"]
    assert match["turn_id"] == turn.turn_id
    assert [match["text"][start:end] for start, end in match["marks"]] == [marked]


def test_search_reaches_the_end_of_a_long_result_and_no_random_id_by_chance(store):
    name = "web-0cafe1b2c3d4e5f6"
    store.turns.capture(turn := make_turn(session_id=name, turn_index=store.sessions.next_index(name)))
    store.turns.attach_next_state(turn.turn_id, NextState("tool", "ok\n" * 50_000 + "E4711"))
    for query in ("e4711", "web", "0cafe1"):
        assert every_page(store, query=query) == [[name]]
    assert every_page(store, query="cafe") == [[]]


def test_a_search_gives_each_session_once_by_its_newest_match(store):
    for name in "abcab":
        judged(store, [1], session_id=name, request="needle")
    assert every_page(store, query="needle", limit=1) == [["b"], ["a"], ["c"]]


def test_a_search_says_what_it_has_not_reached_and_upkeep_indexes_that(store, monkeypatch):
    monkeypatch.setattr(search, "BATCH", 2)
    monkeypatch.setattr(conversations, "CATCH_UP_S", 0)
    judged(store, [1], session_id="old", request="needle")
    judged(store, [1] * 5, session_id="long", seal=True)
    assert sessions_page(store, query="needle") == {"sessions": [], "next": None, "unindexed": 4}
    upkeep = Upkeep(store, None)
    while upkeep.step():
        pass
    assert (search.unindexed(store), every_page(store, query="needle")) == (0, [["old"]])


def test_a_turn_that_changes_while_it_is_indexed_is_indexed_again(store, monkeypatch):
    (turn,) = judged(store, [1])
    columns = search._columns

    def meanwhile(*read):
        store.feedback.give(turn.turn_id, text="Use a map.")
        return columns(*read)

    monkeypatch.setattr(search, "_columns", meanwhile)
    assert every_page(store, query="map") == [["session"]]


def index_holds(store, text):
    return any(text.encode() in row[0] for row in store.ledger.execute("SELECT block FROM turn_text_data"))


def test_retention_takes_the_words_out_of_the_index(store):
    judged(store, [1], session_id="old", request="xylophonist ☃☃☃", created_at=1.0, seal=True)
    judged(store, [1], session_id="new", created_at=time.time(), seal=True)
    assert every_page(store, query="xylo") == [["old"]]
    assert index_holds(store, "☃☃")
    upkeep = Upkeep(store, 30)
    while upkeep.step():
        pass
    assert not index_holds(store, "☃☃")
    assert (every_page(store, query="xylo"), every_page(store, query="egg")) == ([[]], [["new"]])


@pytest.mark.parametrize(
    ("later", "shown"),
    [
        (["Stopped?", "Next?"], ["Stopped?", "Next?"]),
        (["Stopped?", ("Hal",), "Next?"], ["Stopped?", "Hal", "Next?"]),
        (["Next?"], ["Stopped?", "Next?"]),
        (["Stopped?", "<system-reminder>Hush</system-reminder>", "Next?"], ["Stopped?", "Next?"]),
    ],
    ids=["two in a row", "half a reply", "left out by the client", "with the client's text"],
)
def test_a_transcript_has_each_message_once_also_if_its_reply_was_stopped(store, later, shown):
    def capture(said, **fields):
        messages = [assistant(*each) if isinstance(each, tuple) else user(each) for each in said]
        asked = {"messages": messages, "request": said[-1], "request_index": len(said) - 1}
        store.turns.capture(
            turn := make_turn(turn_index=store.sessions.next_index("session"), **asked, **fields)
        )
        return turn.turn_id

    first = capture(["Oboe?", "Flute?"])
    store.turns.attach_next_state(first, NextState("user", "Stopped?"))
    capture(["Oboe?", "Flute?", ("Boil it.",), *later], parent_id=first)
    turns = [transcript_page(store, "session", offset=at, limit=1)["generations"][0] for at in (0, 1)]
    said = [each["text"] for turn in turns for each in [*turn["answers"], turn["next_state"]] if each]
    assert said == ["Oboe?", "Flute?", *shown]
    assert every_page(store, query="oboe") == every_page(store, query="stopped") == [["session"]]


def test_a_damaged_shard_costs_the_list_only_a_title(store):
    judged(store, [1], session_id="damaged", seal=True)
    (shard,) = store.shards.folder.rglob("*.arrow")
    shard.write_bytes(shard.read_bytes()[:200])
    judged(store, [1], session_id="sound", seal=True)
    assert [each["title"] for each in sessions_page(store)["sessions"]] == ["How do I boil an egg?", ""]
