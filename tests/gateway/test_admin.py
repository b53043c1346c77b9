"""The management routes, on a real gateway."""

import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from openclaw.gateway import admin
from openclaw.gateway.admin import PATHS
from openclaw.records import Check, Draft, Standing, Verdict, Version
from tests.gateway.harness import assistant, system, user
from tests.support.scripted_engine import Script
from tests.support.waiting import eventually

ROUTES = [
    ("GET", "/api/sessions"),
    ("GET", "/api/sessions/a/summary"),
    ("GET", "/api/sessions/a/transcript"),
    ("POST", "/api/sessions/a/close"),
    ("GET", "/api/sessions/a/forget-preview"),
    ("DELETE", "/api/sessions/a"),
    ("GET", "/api/lessons"),
    ("POST", "/api/lessons"),
    ("POST", "/api/lessons/a/accept"),
    ("POST", "/api/lessons/a/undo"),
    ("PUT", "/api/lessons/a"),
    ("DELETE", "/api/lessons/a"),
    ("GET", "/api/versions/v1"),
    ("GET", "/api/versions"),
    ("POST", "/api/versions/base/promote"),
    ("POST", "/api/rollback"),
    ("POST", "/api/pause"),
    ("POST", "/api/resume"),
    ("GET", "/metrics"),
    ("GET", "/api/status"),
]


def path_of(session_id):
    return f"/api/sessions/{quote(session_id, safe='').replace('.', '%2E')}"


@pytest.mark.parametrize(
    "session_id", ["a/b/summary", "/", " two words ", "会话 ✓", "50%2F?#", "line\nbreak\n", ".."]
)
def test_any_session_id_can_be_read_closed_and_forgotten(shared, session_id):
    http, path = shared.http, path_of(session_id)
    turn_id = shared.chat([user(f"Hello from {session_id!r}")], session_id=session_id)
    assert http.get("/api/sessions").json()["sessions"][0]["session_id"] == session_id

    live = http.get(f"{path}/summary").json()
    assert (live["session_id"], live["closed_at"]) == (session_id, None)
    closed = http.post(f"{path}/close").json()
    assert closed["closed_at"]
    assert [(each["id"], each["verdict"]["source"]) for each in closed["generations"]] == [(turn_id, "none")]

    assert http.delete(path).json() == {"sessions": 1, "turns": 1, "versions": []}
    for response in (
        http.get(f"{path}/summary"),
        http.get(f"{path}/transcript"),
        http.post(f"{path}/close"),
        http.delete(path),
    ):
        assert (response.status_code, response.json()["error"]["code"]) == (404, "session_not_found")


def test_a_transcript_comes_in_pages_that_say_each_thing_once(shared):
    messages, ids = [system("A long briefing.")], []
    for number in range(5):
        messages.append(user(f"Question {number}"))
        ids.append(shared.chat(messages, f"Answer {number}", session_id="paged"))
        messages.append(assistant(f"Answer {number}"))
    shared.store.turns.record_verdict(ids[0], Verdict(-1.0))
    shared.store.shards.seal()

    def page(**choice):
        return shared.http.get("/api/sessions/paged/transcript", params={"limit": 2, **choice})

    pages = [page(offset=offset) for offset in (0, 2, 4, 6)]
    assert [[turn["id"] for turn in each.json()["generations"]] for each in pages] == [
        ids[:2],
        ids[2:4],
        ids[4:],
        [],
    ]
    text = str([each.json()["generations"] for each in pages])
    assert [text.count(words) for words in ("briefing", "Question 0", "Answer 0", "Question 3")] == [
        0,
        1,
        1,
        1,
    ]
    first = pages[0].json()["generations"][0]
    assert (first["answers"], first["outcome"]) == ([{"role": "user", "text": "Question 0"}], "ready")
    assert page(turn=ids[3]).json() == pages[1].json()
    assert (pages[1].json()["offset"], pages[1].json()["turns"]) == (2, 5)
    assert pages[1].json()["title"] == "Question 0"
    assert page(offset=-1).status_code == page(limit=201).status_code == 400


def test_forgetting_names_the_versions_that_learned(shared):
    turn_id = shared.chat([user("My cat is Pangur")], session_id="cat")
    shared.chat([user("My cat is Pangur"), assistant("Fine."), user("No.")], session_id="cat")
    shared.store.versions.add(Version("v1-cat", "base", 1, 0.0, "rl", 1, {}), [turn_id])
    (found,) = shared.http.get("/api/sessions", params={"q": "pangur"}).json()["sessions"]
    assert (found["session_id"], found["turns"], found["title"]) == ("cat", 2, "My cat is Pangur")

    assert shared.http.delete("/api/sessions/cat").json() == {
        "sessions": 1,
        "turns": 2,
        "versions": ["v1-cat"],
    }
    assert shared.http.get("/api/sessions", params={"q": "pangur"}).json() == {"sessions": [], "next": None}


def test_forgetting_erases_no_more_than_its_preview_showed(shared):
    http, path, said = shared.http, "/api/sessions/bike", [user("My bike's code is 4711"), assistant("Fine.")]
    shared.chat(said[:1], session_id="bike")
    outdated = http.get(f"{path}/forget-preview").json()
    shared.chat([*said, user("Where is it?")], session_id="bike, renamed")
    for token in (outdated["token"], ""):
        refused = http.delete(path, params={"expect": token})
        assert (refused.status_code, refused.json()["error"]["code"]) == (409, "preview_outdated")

    shown = http.get(f"{path}/forget-preview").json()
    assert shown["conversations"] == [
        {"session_id": "bike", "turns": 1, "title": "My bike's code is 4711"},
        {"session_id": "bike, renamed", "turns": 1, "title": "Where is it?"},
    ]
    assert http.delete(path, params={"expect": shown["token"]}).json()["turns"] == shown["turns"] == 2
    assert http.get(f"{path}/forget-preview").status_code == 404


def test_the_rollback_route_undoes_the_last_change_or_goes_to_a_named_version(gateway):
    def rollback(**sent):
        response = gateway.http.post("/api/rollback", **sent)
        return response.json() if response.is_success else response.status_code

    assert rollback() == 409
    with gateway.store.versions.write("v7-first", "base"):
        pass
    gateway.store.versions.add(Version("v7-first", "base", 7, 0.0, "rl", 1, {}))
    gateway.store.versions.promote("v7-first")
    second, third = gateway.publish(), gateway.publish()
    bad = [{"json": {"name": "v7"}}, {"json": {"version": ""}}, {"json": ["v7"]}, {"content": "v7"}]
    assert [rollback(**each) for each in bad] == [400] * 4
    assert rollback(json={"version": "v99"}) == 404
    assert rollback() == {"version": second, "current": second, "previous": third}
    assert rollback(json={"version": "v7"})["current"] == gateway.status()["version"] == "v7-first"
    listed = gateway.http.get("/api/versions").json()["versions"]
    assert [each["name"] for each in listed if each["taken_back"]] == [third, second]


def test_a_rollback_changes_who_answers(shared):
    first, second = shared.publish(), shared.publish()
    document = shared.http.get("/api/versions", params={"limit": 2}).json()
    assert (document["current"], document["previous"]) == (second, first)
    assert [each["name"] for each in document["versions"]] == [second, first]
    for name in (first, second, "base"):
        assert shared.http.post(f"/api/versions/{name}/promote").json()["current"] == name
        assert shared.post([user("Who?")], turn_type="side").headers["x-openclaw-version"] == name


def test_a_short_name_will_do_for_a_model_and_for_a_version(gateway):
    first, _ = gateway.publish(), gateway.publish()
    assert gateway.post([user("Who?")], model="openclaw-rl@v1").headers["x-openclaw-version"] == first
    assert gateway.http.get("/api/versions/v2").json()["parent"] == first
    gateway.store.versions.add(Version("v1-0a", "base", 1, 0.0, "rl", 1, {}))
    for ambiguous in (
        gateway.post([user("Who?")], model="openclaw-rl@v1"),
        gateway.http.get("/api/versions/v1"),
    ):
        assert (ambiguous.status_code, "could be" in ambiguous.json()["error"]["message"]) == (404, True)


def test_an_edit_replaces_a_lesson_and_goes_with_its_conversation(shared):
    turn_id = shared.chat([user("My dog is Rx")], session_id="dog")
    old = shared.store.lessons.add(Draft("My dog is called Rx."), turn_id)
    path = f"/api/lessons/{old.id}"
    for body in ({"text": " "}, {"text": "Rex", "wen": "x"}):
        assert shared.http.put(path, json=body).status_code == 400
    assert shared.http.put(path, json={"text": old.text}).json()["id"] == old.id
    new = shared.http.put(path, json={"text": "My dog is called Rex."}).json()
    assert [(each.id, each.text) for each in shared.store.lessons.in_force()] == [(new["id"], new["text"])]
    assert (new["text"], new["conversations"][0]["title"]) == ("My dog is called Rex.", "My dog is Rx")
    shared.http.delete("/api/sessions/dog")
    assert shared.store.lessons.all() == []


def test_a_promotion_that_cannot_be_says_why(shared):
    checks = (Check("refusals", False, "it refused everything"),)
    shared.store.versions.add(
        Version("v1-bad", "base", 1, 0.0, "rl", 1, {}, Standing.REJECTED, checks, kept=False)
    )
    shared.store.versions.add(Version("v1-old", "base", 1, 0.0, "rl", 1, {}, kept=False))
    shared.store.versions.add(Version("v1-half", "base", 1, 0.0, "rl", 1, {}, Standing.CANDIDATE))
    with shared.store.versions.write("v1-half", "base"):
        pass
    before = shared.status()["version"]
    for name, code, why in [
        ("v1-bad", 409, "refused everything"),
        ("v1-old", 409, "gone"),
        ("v1-half", 409, "not a whole version"),
        ("v9", 404, "no version"),
    ]:
        response = shared.http.post(f"/api/versions/{name}/promote")
        assert response.status_code == code
        assert why in response.json()["error"]["message"]
    assert shared.status()["version"] == before


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=x", "limit=²", "limit=9999", "cursor=nan_1", f"q={'x' * 201}"]
)
def test_a_bad_query_is_a_400(shared, query):
    assert shared.http.get(f"/api/sessions?{query}").status_code == 400


def test_a_failing_store_is_a_503(shared, monkeypatch):
    def fail(*_, **__):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(admin, "forget", fail)
    response = shared.http.delete("/api/sessions/a")
    assert (response.status_code, response.json()["error"]["code"]) == (503, "store_error")
    assert "retry-after" in response.headers


def test_chat_goes_on_while_a_route_waits_for_the_store(shared, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    monkeypatch.setattr(admin, "versions_document", lambda *_: entered.set() or {"waited": release.wait(60)})
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(shared.http.get, "/api/versions")
        assert entered.wait(60)
        shared.chat([user("Still there?")])
        release.set()
        assert slow.result().json() == {"waited": True}


def test_pause_and_resume_answer_under_full_load(start):
    gateway, gate = start(gateway={"max_requests": 1}), threading.Event()
    with ThreadPoolExecutor() as pool:
        held = pool.submit(gateway.chat, [user("Slowly")], Script("Fine.", gate=gate))
        eventually(lambda: gateway.engine.requests)
        try:
            for path, paused in [("/api/pause", True), ("/api/pause", True), ("/api/resume", False)]:
                assert gateway.http.post(path).json() == {"paused": paused}
                assert gateway.status()["paused"] is paused
        finally:
            gate.set()
        held.result()


def test_the_key_guards_management_and_not_the_static_files(start):
    http = start(gateway={"api_key": "open-sesame"}).http
    for method, path in [*ROUTES, ("GET", "/ui/%2E%2E/api/status"), ("GET", "/ui/missing.js")]:
        assert http.request(method, path).status_code == 401
        allowed = http.request(method, path, headers={"x-api-key": "open-sesame"})
        assert allowed.status_code in (200, 400, 404, 409)
    for path in PATHS:
        assert http.get(path, follow_redirects=True).status_code == 200


@pytest.mark.parametrize("header", [{"host": "elsewhere.example"}, {"origin": "http://elsewhere.example"}])
def test_without_a_key_a_foreign_page_is_refused(shared, header):
    for method, path in [*ROUTES, ("GET", "/ui")]:
        assert shared.http.request(method, path, headers=header).status_code == 403


def test_the_page_needs_nothing_but_its_own_files(shared):
    policy = shared.http.get("/ui").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    for path in PATHS:
        text = shared.http.get(path).text
        assert path.endswith(".woff2") or set(re.findall(r"https?://[^/]+", text)) <= {"http://www.w3.org"}
        for name in re.findall(r'"(?:\./|ui/)(\w+\.\w+)"', text):
            assert f"/ui/{name}" in PATHS
