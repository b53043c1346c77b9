"""Several people on one gateway: the key alone decides, on every route."""

import re
import secrets
import sqlite3
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import httpx
import pytest

from openclaw.gateway import admin, app, capture, generation, guards, recall, server
from openclaw.model.codec import Codec
from openclaw.model.codec.vocabulary import SegmentCache
from openclaw.records import Draft
from openclaw.store.ledger import Ledger
from openclaw.store.people import People
from tests.gateway.harness import Gateway, assistant, gateway_config, running, user
from tests.support.scripted_engine import Script
from tests.support.waiting import eventually

OWNERS_KEY = "sesame"
ASK = [user("q")]
PUBLIC = {"/healthz", "/v1/models", *admin.PATHS}
"""The only paths that need no key."""


class Site:
    """A gateway, its routes, and a client for each key."""

    def __init__(self, gateway, routes, stack):
        self.people = People(gateway.store)
        self.routes = [(method, route.path) for route in routes for method in route.methods - {"HEAD"}]
        self._gateway, self._stack = gateway, stack

    def client(self, key, store=None, headers=None):
        headers = ({"authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        http = httpx.Client(
            base_url=self._gateway.url, headers=headers, timeout=60, trust_env=False, verify=False
        )
        return Gateway(self._gateway.url, self._stack.enter_context(http), store, self._gateway.engine)

    @property
    def owner(self):
        return self.client(OWNERS_KEY, self.people.owner)

    def add(self, *, front_end=False):
        person, key = self.people.add(f"p{secrets.token_hex(4)}", front_end)
        return self.client(key, self.people.store(person))


@contextmanager
def site_of(config, engine, codec):
    apps = []

    def create_app(*arguments):
        apps.append(app.create_app(*arguments))
        return apps[0]

    with ExitStack() as stack:
        with patch.object(Codec, "load", return_value=codec), patch.object(server, "create_app", create_app):
            gateway = stack.enter_context(running(config, engine))
        yield Site(gateway, apps[0].app.routes, stack)


@pytest.fixture(scope="module")
def _site(tmp_path_factory, tiny_model, codec, _served_engine):
    engine, url = _served_engine
    engine.reset()
    config = gateway_config(tmp_path_factory.mktemp("data"), tiny_model, url, gateway={"api_key": OWNERS_KEY})
    with site_of(config, engine, codec) as site:
        yield site


@pytest.fixture
def site(_site, engine):
    return _site


@dataclass
class Belongings:
    """What one person has, under ids that a request can name."""

    person: str = "nobody"
    session: str = "no-session"
    turn: str = "resp_0123"
    side_turn: str = "resp_4567"
    lesson: str = "no-lesson"
    version: str = "v1-0123456789"
    words: str = "nothing"

    @classmethod
    def give(cls, client):
        words, session = f"word{secrets.token_hex(4)}", secrets.token_hex(4)
        turn, side_turn = (
            client.http.post("/v1/responses", json={"model": model, "input": words, "session_id": session})
            for model in ("openclaw-rl", "openclaw-rl-side")
        )
        lesson = client.store.lessons.add(Draft(f"Always say {words}."))
        ids = turn.json()["id"], side_turn.json()["id"], lesson.id
        return cls(client.store.person, session, *ids, client.publish(), words)

    def requests(self, method, route):
        """Each way in which the route can be aimed at these. A new kind of parameter is a `KeyError`."""
        named = {
            "sessions": self.session,
            "lessons": self.lesson,
            "versions": self.version,
            "people": self.person,
        }
        path = re.sub(r"(\w+)/\{.+?\}", lambda found: f"{found[1]}/{named[found[1]]}", route)
        assert "{" not in path
        chats = [{"messages": ASK, "input": "q", "max_tokens": 9}]
        chats += [chats[0] | {"stream": True}, chats[0] | {"model": f"openclaw-rl@{self.version}"}]
        references = [{"input": "q", "previous_response_id": id_} for id_ in (self.turn, self.side_turn)]
        references.append({"input": [{"type": "item_reference", "id": f"msg_{self.turn[5:]}"}, *ASK]})
        bodies = {
            "/v1/responses": references + chats,
            "/v1/feedback": [{"id": self.turn, "score": -1}, {"session_id": self.session, "text": "No."}],
            "/api/rollback": [{"version": self.version}],
            "/api/lessons": [{"text": "Be brief."}],
            "/api/people": [{"name": self.person}],
        }.get(route, chats if route.startswith("/v1") else [{}])
        if method == "GET":
            return [{"url": path}, {"url": path, "params": {"q": self.words, "turn": self.turn}}]
        return [{"url": path, "json": body} for body in bodies]

    def found_in(self, text, request):
        """Those that are in an answer, though the request did not hold them."""
        private = {self.session, self.turn, self.side_turn, self.version, self.words}
        return {each for each in private if each in text and each not in str(request)}


def all_that_is_shown(client):
    paths = ("/api/sessions", "/api/lessons", "/api/versions", "/api/status", "/metrics")
    return [client.http.get(path).raise_for_status().text for path in paths]


def test_no_route_answers_without_a_valid_key(site):
    theirs = Belongings.give(site.add())
    rekeyed, removed = site.add(), site.add()
    assert rekeyed.post(ASK).is_success and removed.post(ASK).is_success
    site.people.replace_key(rekeyed.store.person)
    site.people.remove(removed.store.person)
    assert len(site.routes) > 40
    for stranger in (site.client(None), site.client("ocrl-wrong"), rekeyed, removed):
        for method, route in site.routes:
            for request in theirs.requests(method, route):
                answer = stranger.http.request(method, **request)
                assert (answer.status_code == 401) is (route not in PUBLIC), (method, route)
                assert not theirs.found_in(answer.text, request)


@pytest.mark.parametrize("who", ["person at person", "person at owner", "owner at person", "user at user"])
def test_no_route_shows_changes_or_confirms_what_is_another_persons(site, engine, who):
    if who == "user at user":
        key = site.people.add("shared", front_end=True)[1]
        victim, other = (site.client(key, headers={"X-OpenWebUI-User-Id": id_}) for id_ in "12")
        victim.status()
        victim.store = site.people.store("shared/1")
    else:
        other, victim = (site.owner if each == "owner" else site.add() for each in who.split(" at "))
        other.http.headers.update({"X-OpenWebUI-User-Id": victim.store.person})
    theirs, nobodys = Belongings.give(victim), Belongings()
    before = all_that_is_shown(victim)
    assert theirs.found_in("".join(before), "") >= {theirs.session, theirs.version, theirs.words}
    engine.requests.clear()

    for method, route in site.routes:
        if route in PUBLIC or (route.startswith("/api/people") and who.startswith("owner")):
            continue
        for aimed, blind in zip(theirs.requests(method, route), nobodys.requests(method, route), strict=True):
            answer = other.http.request(method, **aimed)
            assert not theirs.found_in(answer.text, aimed), (method, route)
            assert answer.status_code == other.http.request(method, **blind).status_code, (method, route)
            assert answer.status_code < 500 and (answer.status_code == 403) is route.startswith("/api/people")
            assert not engine.requests or theirs.words not in engine.last_prompt
            assert all(theirs.version not in body["model"] for body in engine.requests)
    assert all_that_is_shown(victim) == before


def test_the_same_requests_do_reach_ones_own_belongings(site):
    client = site.add()
    mine = Belongings.give(client)
    for method, route in sorted(site.routes, key=lambda each: each[0] == "DELETE"):
        if not route.startswith("/api/people"):
            for request in mine.requests(method, route):
                assert client.http.request(method, **request).status_code not in (401, 403, 404), request


@pytest.mark.parametrize("fields", [{"session_id": "s"}, {"prompt_cache_key": "k"}, {}], ids=str)
def test_equal_session_ids_and_histories_never_link(site, fields):
    first, second = site.add(), site.add()
    reply = "A reply that is long enough to be told from any other, whoever may be asking."
    turn_id = first.chat(ASK, reply, **fields)
    stray = second.chat([*ASK, assistant(reply), user("Wrong!")], **fields)
    assert (first.feedback(), second.feedback(), second.turn(stray).parent_id) == ({}, {}, None)

    first.chat([*ASK, assistant(reply), user("Right.")], **fields)
    assert (first.feedback(), second.feedback()) == ({turn_id: "Right."}, {})
    assert first.turn(turn_id).profile == first.store.person == first.status()["person"]


def test_each_gets_their_own_version_notes_and_caches(site, engine, monkeypatch):
    first, second = site.add(), site.add()
    version = first.publish()
    asked, tokenized, put = [user("How do I bake bread?")], [], SegmentCache.put
    monkeypatch.setattr(
        SegmentCache, "put", lambda self, key, ids: tokenized.append(key) or put(self, key, ids)
    )

    for _ in range(2):
        assert first.post(asked).headers["x-openclaw-version"] == version
    assert engine.requests[-1]["model"] == f"{first.store.person_id}:{version}"
    assert second.post(asked).headers["x-openclaw-version"] == "base"
    assert engine.requests[-1]["cache_salt"] != engine.requests[-2]["cache_salt"]
    assert sum(key.endswith("bake bread?") for key in tokenized) == 2
    second.store.lessons.add(Draft("Give amounts in grams.", "I ask about cooking"))
    first.post(asked)
    assert "grams" not in engine.last_prompt
    second.post(asked)
    assert "grams" in engine.last_prompt


def test_one_persons_locked_ledger_holds_up_nobody_else(site, monkeypatch):
    locked, other = site.add(), site.add()
    locked.status()
    with locked.store.ledger.transaction():
        with monkeypatch.context() as hurried:
            hurried.setattr(capture, "TIMEOUT_S", 0.05)
            locked.chat(ASK)
        other.chat(ASK)
        assert (other.store.turns.counts().captured, other.status()["alerts"]) == (1, {})
    eventually(lambda: locked.store.turns.counts().captured == 1)


def test_chores_reach_every_persons_store(start):
    gateway = start(gateway={"api_key": OWNERS_KEY}, session={"idle_s": 0.1})
    people = People(gateway.store)
    (chatting, key), (aside, asides_key) = people.add("chatting"), people.add("aside")
    gateway.chat(ASK, headers={"x-api-key": key})
    gateway.chat(ASK, headers={"x-api-key": asides_key}, turn_type="side")
    eventually(lambda: people.store(chatting).turns.counts().excluded == {"unjudged": 1})
    eventually(lambda: people.store(aside).health.counts("drop") == {"side_turn": 1})


def test_a_gateway_with_no_key_closes_once_there_is_a_second_person(gateway, monkeypatch):
    def fail(_):
        raise sqlite3.OperationalError("disk I/O error")

    assert "person" not in gateway.status()
    assert gateway.http.post("/api/people", json={"name": "second"}).status_code == 409
    _, key = People(gateway.store).add("second")
    assert "gateway.api_key" in gateway.post(ASK).json()["error"]["message"]
    assert gateway.post(ASK, {"x-api-key": key}).is_success
    monkeypatch.setattr(Ledger, "_lease", fail)
    statuses = [gateway.post(ASK, headers).status_code for headers in ({}, {"x-api-key": key})]
    assert statuses == [401, 503]


def test_a_store_that_cannot_be_opened_fails_only_its_person(site):
    person, key = site.people.add("lost")
    (site.people.folder / person.id).rename(site.people.folder.with_name("elsewhere"))
    assert site.client(key).post(ASK).status_code == 503
    assert site.owner.post(ASK).is_success
    site.people.remove(person)


@pytest.mark.parametrize("ending", ["key replaced", "removed", "front end's user removed"])
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses", "/v1/messages"])
def test_an_open_stream_ends_with_its_key(site, engine, monkeypatch, path, ending):
    monkeypatch.setattr(generation, "CONFIRM_EVERY_S", 0)
    client = site.add(front_end="front end" in ending)
    name = client.store.person + "/u-1" * ("front end" in ending)
    engine.say(Script("First the opening, then the secret.", gate=(gate := threading.Event()), at=2))
    body = {"messages": ASK, "input": "q", "max_tokens": 99, "stream": True, "user": "u-1"}
    with client.http.stream("POST", path, json=body) as answer:
        (site.people.replace_key if ending == "key replaced" else site.people.remove)(name)
        gate.set()
        text = answer.read().decode()
    assert answer.is_success and "secret" not in text
    assert "Send your key" in text or "has been removed" in text
    assert ending != "key replaced" or client.store.turns.counts().captured == 0


def test_a_key_that_is_replaced_during_an_upload_changes_nothing(site, monkeypatch):
    client, reading, read = site.add(), threading.Event(), guards._Uploads.read
    monkeypatch.setattr(guards._Uploads, "read", lambda *given: reading.set() or read(*given))

    def body():
        yield b"{"
        assert reading.wait(60)
        site.people.replace_key(client.store.person)
        yield b"}"

    assert client.http.post("/api/pause", content=body()).status_code == 401
    assert not client.store.versions.is_paused()


def test_held_replies_share_one_bound_and_whoever_holds_most_makes_room(site, monkeypatch):
    def hold(client):
        body = {"model": "openclaw-rl-side", "input": "word " * 2000}
        return client.http.post("/v1/responses", json=body).json()["id"]

    def is_held(client, reply_id):
        body = {"model": "openclaw-rl-side", "input": "q", "previous_response_id": reply_id, "store": False}
        return client.http.post("/v1/responses", json=body).is_success

    monkeypatch.setattr(recall, "MAX_HELD_BYTES", 39_000)
    quiet, busy = site.add(), site.add()
    held = [(client, hold(client)) for client in (quiet, busy, busy, busy)]
    assert [is_held(*each) for each in held] == [True, False, True, True]


def test_a_command_that_an_answer_suggests_acts_on_its_person(site):
    client = site.add()
    option = f" --person {client.store.person}`"
    assert option in client.http.delete("/api/lessons/9").json()["error"]["message"]
    client.chat(ASK, max_tokens=1)
    assert option in client.status()["alerts"]["no_room"]


def test_two_peoples_keys_in_one_request_are_refused(site):
    client = site.add()
    assert client.post(ASK, {"x-api-key": OWNERS_KEY}).status_code == 401
    assert client.post(ASK, {"x-api-key": "none"}).is_success


def test_the_owner_lists_adds_rekeys_and_removes_people(site):
    http = site.owner.http
    added = http.post("/api/people", json={"name": "Zoë"}).json()
    site.client(added["key"]).chat(ASK)
    for body in ({"name": "ZOË"}, {"name": "../x"}, {"name": "x", "frontend": True}, {}):
        assert http.post("/api/people", json=body).status_code == 400
    listing = http.get("/api/people")
    assert {each["name"]: each["turns"] for each in listing.json()["people"]}["Zoë"] == 1
    assert added["key"] not in listing.text

    renewed = site.client(http.post("/api/people/Zoë/key").json()["key"])
    assert (site.client(added["key"]).post(ASK).status_code, renewed.status()["person"]) == (401, "Zoë")
    preview = http.get("/api/people/Zoë/remove-preview").json()
    assert [each["turns"] for each in preview["people"]] == [1]
    assert http.delete("/api/people/Zoë", params={"expect": "stale"}).status_code == 409
    assert http.delete("/api/people/Zoë", params={"expect": preview["token"]}).json() == {"removed": ["Zoë"]}
    assert renewed.post(ASK).status_code == 401
    assert [http.delete(f"/api/people/{name}").status_code for name in ("Zoë", "default")] == [404, 400]
    namesake = site.client(http.post("/api/people", json={"name": "Zoë"}).json()["key"])
    assert namesake.status()["turns"]["captured"] == 0


NAMINGS = {
    "Open WebUI": ("/v1/chat/completions", {"X-OpenWebUI-User-Id": "u-1"}, {"user": "u-2"}),
    "LibreChat": ("/v1/chat/completions", {}, {"user": "u-1"}),
    "LibreChat, in Messages": ("/v1/messages", {}, {"metadata": {"user_id": "u-1"}}),
    "any other": ("/v1/chat/completions", {"X-OpenClaw-User": "u-1"}, {}),
}


@pytest.mark.parametrize(("path", "headers", "fields"), NAMINGS.values(), ids=NAMINGS)
def test_only_a_front_ends_key_names_its_user(site, path, headers, fields):
    front_end, plain = site.add(front_end=True), site.add()
    for client in (front_end, plain):
        assert client.http.post(
            path, headers=headers, json={"messages": ASK, "max_tokens": 9} | fields
        ).is_success
    _, named = site.people.going_with(site.people.get(front_end.store.person))
    assert named.name == f"{front_end.store.person}/u-1"
    stores = (site.people.store(named), plain.store, front_end.store)
    assert [store.turns.counts().captured for store in stores] == [1, 1, 0]


def test_a_front_ends_request_that_names_no_user_or_two_is_refused(site, engine):
    front_end = site.add(front_end=True)
    for headers, fields in [
        ({}, {}),
        ({}, {"user": {"id": "u-1"}}),
        ({}, {"user": "x" * 201}),
        ({"X-OpenClaw-User": ""}, {"user": "u-1"}),
        ({"X-OpenClaw-User": "{{LIBRECHAT_USER_ID}}"}, {}),
        ([("X-OpenWebUI-User-Id", "u-1"), ("X-OpenWebUI-User-Id", "u-2")], {}),
        ({"X-OpenClaw-User": "u-1", "X-OpenWebUI-User-Id": "u-2"}, {}),
        ({}, {"metadata": {"user_id": "u-1"}, "user": "u-2"}),
        ({"X-OpenWebUI-User-Jwt": "signed"}, {"user": "u-1"}),
    ]:
        answer = front_end.post(ASK, headers, **fields)
        assert (answer.status_code, answer.json()["error"]["code"]) == (403, "user_required")
    assert front_end.http.get("/api/sessions").status_code == 403
    assert front_end.http.get("/v1/models").is_success and not engine.requests
