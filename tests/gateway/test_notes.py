"""Lessons in the prompt, and the routes that manage them, on a real gateway."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from openclaw.engine.router.warm_up import ActiveConversations
from openclaw.gateway import notes
from openclaw.lessons.scope import Scopes
from openclaw.model.codec import Codec
from openclaw.model.embedding import Embedder
from openclaw.records import Draft, Findings, LessonKind, LessonState
from openclaw.store.forgetting import forget
from openclaw.store.lessons import Lessons
from tests.gateway.harness import TOOLS, assistant, call_text, system, user
from tests.support.scripted_engine import Script
from tests.support.traces import traces
from tests.support.turns import publish_lessons
from tests.support.waiting import eventually

BRIEF, GRAMS, COOKING = "Always sign off as Quillon.", "Give amounts in grams.", "I ask about cooking"
ASKED = "How do I bake bread?"
ASK = [user(ASKED)]


@pytest.fixture
def taught(shared):
    """The shared gateway, with one lesson that always applies."""
    shared.store.ledger.execute("DELETE FROM lessons")
    shared.lesson = shared.http.post("/api/lessons", json={"text": BRIEF}).json()["id"]
    return shared


def shows(gateway, messages=ASK, text=BRIEF, **request):
    gateway.chat(messages, **request)
    return text in gateway.engine.last_prompt


def test_what_a_new_version_would_read_ahead_has_no_notes(taught, codec, monkeypatch):
    remembered = []
    monkeypatch.setattr(ActiveConversations, "remember", lambda *given: remembered.append(given[3]()))
    assert shows(taught)
    [text] = map(codec.decode, remembered)
    assert text.startswith(codec.decode(codec.encode_prompt(ASK))) and BRIEF not in text


def test_every_api_gets_the_note_and_counts_it(taught, engine):
    openai, anthropic, model = taught.openai(), taught.anthropic(), "openclaw-rl"
    usages = [
        openai.chat.completions.create(model=model, messages=ASK).usage.prompt_tokens,
        openai.responses.create(model="rl/openclaw-rl", input=ASKED).usage.input_tokens,
        anthropic.messages.create(model="any-name", messages=ASK, max_tokens=9).usage.input_tokens,
        anthropic.messages.count_tokens(model=model, messages=ASK).input_tokens,
    ]
    prompts = [request["prompt"] for request in engine.requests]
    assert prompts == [prompts[0]] * 3
    assert usages == [len(prompts[0])] * 4
    assert f"{ASKED}\n\n{BRIEF}" in engine.last_prompt
    assert anthropic.messages.count_tokens(model=f"{model}-side", messages=ASK).input_tokens < usages[0]


def test_only_a_reply_for_the_person_gets_notes(taught):
    title = [system("Generate a concise session title"), *ASK]
    assert shows(taught, headers={"X-Turn-Type": "side"})
    assert shows(taught, title, turn_type="main")
    for model in ("openclaw-rl-side", "openclaw-rl@base", f"openclaw-rl@{taught.publish()}"):
        assert not shows(taught, model=model)
    assert not shows(taught, title)
    assert not shows(taught, title, turn_type="side")
    assert not shows(taught, session_id="openclaw-cron-1")
    taught.http.post("/api/pause")
    assert shows(taught)
    taught.http.post("/api/resume")


def test_a_note_goes_only_on_the_requests_that_it_fits(taught):
    taught.http.post("/api/lessons", json={"text": GRAMS, "when": COOKING})
    assert shows(taught, text=f"{BRIEF}\n{GRAMS}")
    assert not shows(taught, [user("How do I reverse a list in Python?")], GRAMS)


def test_a_repeated_request_follows_each_change_of_the_lessons(taught):
    grams = taught.store.lessons.add(Draft(GRAMS, COOKING))
    assert shows(taught, text=GRAMS)
    taught.store.lessons.drop(grams.id)
    taught.store.lessons.add(Draft("Name the flour.", COOKING))
    assert not shows(taught, text=GRAMS)
    assert "Name the flour." in taught.engine.last_prompt


def test_a_prompt_with_room_to_spare_is_encoded_once(taught, monkeypatch):
    encode, asked = Codec.encode_prompt, []

    def counted(codec, messages, *args, **options):
        asked.append(messages[-1]["content"])
        return encode(codec, messages, *args, **options)

    monkeypatch.setattr(Codec, "encode_prompt", counted)
    taught.chat(ASK)
    assert [words for words in asked if ASKED in words] == [f"{ASKED}\n\n{BRIEF}\n\n{ASKED}"]


def test_the_note_goes_once_the_serving_version_holds_the_lesson(taught):
    publish_lessons(taught.store, taught.store.lessons.get(taught.lesson))
    assert not shows(taught)
    assert taught.http.get("/api/lessons").json()["lessons"][0]["state"] == "learned"


def test_a_version_that_is_published_meanwhile_takes_no_note_from_the_one_that_replies(taught, monkeypatch):
    read, before = Lessons.notes, taught.store.versions.current()

    def publish_first(lessons, version):
        publish_lessons(taught.store, lessons.get(taught.lesson))
        return read(lessons, version)

    monkeypatch.setattr(Lessons, "notes", publish_first)
    assert taught.post(ASK).headers["x-openclaw-version"] == before
    assert BRIEF in taught.engine.last_prompt


def test_a_tool_loop_keeps_its_prefix_and_is_captured_exactly(taught, engine, codec):
    messages = [system("You are an agent."), user("Hello."), assistant("Hi."), user("Read the file a.")]
    engine.say(call_text("a"))
    answer = taught.post(messages, tools=TOOLS).json()
    first, before = engine.requests[-1]["prompt"], engine.last_prompt
    looped = [*messages, answer["choices"][0]["message"], {"role": "tool", "content": "found"}]
    second = taught.turn(taught.chat(looped, tools=TOOLS))

    assert second.prompt_ids == engine.requests[-1]["prompt"]
    assert second.prompt_ids[: len(first)] == first
    assert engine.last_prompt.count(BRIEF) == 1
    turn = taught.turn(answer["id"])
    added = f"\n\n{BRIEF}\n\nRead the file a."
    assert before.replace(added, "") == codec.decode(codec.encode_prompt(messages, turn.tools))
    assert (turn.prompt_ids, turn.messages, turn.request) == (first, messages, "Read the file a.")
    assert second.parent_id == turn.turn_id
    assert taught.store.shown.turns_of([taught.lesson]) >= {turn.turn_id, second.turn_id}


def test_of_too_many_notes_the_newest_are_shown(taught):
    for number in range(12):
        taught.store.lessons.add(Draft(f"Rule {number}: {'be kind, ' * 50}."))
    taught.chat(ASK)
    assert [number for number in range(12) if f"Rule {number}:" in taught.engine.last_prompt] == [
        *range(4, 12)
    ]


def test_chat_outlives_a_failing_store_or_embedder(taught, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("broken")

    taught.store.lessons.add(Draft(GRAMS, COOKING))
    monkeypatch.setattr(Scopes, "fitting", fail)
    assert shows(taught)
    assert GRAMS not in taught.engine.last_prompt
    assert "cannot be matched" in taught.status()["alerts"]["notes"]
    monkeypatch.setattr(Lessons, "notes", fail)
    assert not shows(taught)
    assert "cannot be read" in taught.status()["alerts"]["notes"]
    monkeypatch.undo()
    assert shows(taught, text=GRAMS)
    assert "notes" not in taught.status()["alerts"]


def test_an_embedder_that_does_not_load_matters_only_to_a_lesson_and_is_tried_again(
    start, tmp_path, embedder, monkeypatch
):
    folder = tmp_path / "embedder"
    folder.mkdir()
    gateway = start(lessons={"embedder": str(folder)})
    gateway.chat(ASK)
    assert gateway.status()["alerts"] == {}
    assert gateway.http.post("/api/lessons", json={"text": BRIEF}).status_code == 503
    gateway.store.lessons.add(Draft(GRAMS, COOKING))
    assert not shows(gateway, text=GRAMS)
    assert "lessons.embedder" in gateway.status()["alerts"]["notes"]
    folder.rmdir()
    folder.symlink_to(embedder.folder)
    monkeypatch.setattr(notes, "LOAD_RETRY_S", 0)
    assert shows(gateway, text=GRAMS)


def test_chat_does_not_wait_for_a_download_that_hangs(start, embedder, monkeypatch):
    downloaded = threading.Event()
    monkeypatch.setattr(Embedder, "load", lambda _: downloaded.wait() and embedder)
    monkeypatch.setattr(notes, "LOAD_WAIT_S", 0.05)
    gateway = start()
    gateway.store.lessons.add(Draft(GRAMS, COOKING))
    assert not shows(gateway, text=GRAMS)
    downloaded.set()
    eventually(lambda: shows(gateway, text=GRAMS))


def test_a_forgotten_lesson_is_erased_from_the_prompts_of_other_chats(gateway, engine):
    store = gateway.store
    unrelated = gateway.chat(ASK, session_id="unrelated")
    store.lessons.add(Draft(BRIEF), gateway.chat([user(BRIEF)], session_id="private"))
    sealed, rated, still_open = (gateway.chat(ASK, session_id=name) for name in ("a", "b", "c"))
    for turn_id in (unrelated, sealed, rated):
        store.feedback.give(turn_id, score=1, text="")
    store.shards.seal()
    gateway.chat([*ASK, assistant("Fine."), user("And rolls?")], session_id="b")
    note_ids = engine.encode(" sign off as Quillon")
    assert traces(store.data_dir, "Quillon", note_ids)

    gate = threading.Event()
    engine.say(Script("Fine.", gate=gate))
    with ThreadPoolExecutor(1) as pool:
        in_flight = pool.submit(gateway.post, ASK, session_id="d")
        eventually(lambda: engine.generating)
        assert forget(store, session_id="private").turns == 1
        gate.set()

    for turn_id in (sealed, rated, still_open, in_flight.result().json()["id"]):
        turn = gateway.turn(turn_id)
        assert (turn.prompt_ids, turn.messages, turn.reply["content"]) == ([], ASK, "Fine.")
    assert not traces(store.data_dir, "Quillon", note_ids)
    store.shards.seal()
    assert [each.turn.turn_id for each in store.turns.ready(9)] == [unrelated]
    assert store.turns.counts().excluded["note_forgotten"] == 2
    assert not shows(gateway)


def test_a_lesson_is_taught_dropped_and_accepted_again(taught):
    http, path = taught.http, f"/api/lessons/{taught.lesson}"
    [listed] = http.get("/api/lessons").json()["lessons"]
    expected = {"text": BRIEF, "when": None, "state": "noted", "kind": "wish", "replaced_by": None}
    assert listed.items() >= (expected | {"source": {"taught": True, "turns": []}}).items()
    assert http.post("/api/lessons", json={"text": BRIEF, "when": None}).json() == listed
    assert [http.delete(path).json()["state"] for _ in range(2)] == ["dropped"] * 2
    assert not shows(taught)
    assert http.post(f"{path}/accept").json() == listed
    assert shows(taught)


def test_the_list_says_where_a_lesson_came_from_and_why_it_is_a_note(taught):
    lessons, turn_id = taught.store.lessons, taught.chat(ASK, session_id="kitchen")
    lessons.record_findings(taught.lesson, Findings("it was obeyed in 1 of 6", given_up=True))
    lessons.add(Draft(GRAMS, COOKING, state=LessonState.SUGGESTED), turn_id)
    lessons.add(Draft("My dog is Rex.", kind=LessonKind.FACT))
    lessons.add(Draft("Be brief."))
    given_up, suggested, fact, waiting = taught.http.get("/api/lessons").json()["lessons"]
    assert given_up["findings"]["given_up"]
    assert given_up["why"] == "It stays a note, since training did not take: it was obeyed in 1 of 6."
    assert suggested["source"] == {"taught": False, "turns": [{"session_id": "kitchen", "turn_id": turn_id}]}
    assert "A fact stays a note" in fact["why"]
    assert "no trainer is running" in waiting["why"]
    assert not shows(taught, text=GRAMS)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ({}, "text"),
        ({"text": " "}, "text"),
        ({"text": 7}, "text"),
        ({"text": GRAMS, "when": ["cooking"]}, "when"),
        ({"text": GRAMS, "wen": COOKING}, "wen"),
        ({"text": "Be kind. " * 999}, "characters"),
        ({"text": f"Use my key ghp_{'aB3xK9mQ2' * 4}"}, "password"),
        ([GRAMS], "object"),
    ],
)
def test_a_bad_lesson_is_refused_with_the_reason(taught, body, problem):
    response = taught.http.post("/api/lessons", json=body)
    assert response.status_code == 400
    assert problem in response.json()["error"]["message"]
    assert "ghp_" not in response.text
    assert len(taught.store.lessons.all()) == 1


def test_an_unknown_lesson_is_not_found(taught):
    for response in (taught.http.delete("/api/lessons/none"), taught.http.post("/api/lessons/none/accept")):
        assert (response.status_code, response.json()["error"]["code"]) == (404, "lesson_not_found")


# Last, since the shared gateway would remember the small window for a while.
@pytest.mark.parametrize(
    ("spare", "max_tokens", "noted"),
    [(-3, None, False), (0, 1, False), (2, 5, False), (2, 2, True), (40, 9999, True), (40, None, True)],
)
def test_notes_never_crowd_out_the_reply(start, engine, codec, spare, max_tokens, noted):
    engine.window = len(codec.encode_prompt([user(f"{ASKED}\n\n{BRIEF}\n\n{ASKED}")])) + spare
    gateway = start()
    gateway.store.lessons.add(Draft(BRIEF))
    assert shows(gateway, reply="A", max_tokens=max_tokens) is noted
