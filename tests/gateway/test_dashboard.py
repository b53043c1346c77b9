"""The dashboard in real Chromium, on a real gateway."""

import threading
from contextlib import ExitStack
from unittest.mock import patch

import pytest
from playwright.sync_api import expect

from benchmarks.screenshot import chromium, save
from openclaw.model.codec import Codec
from openclaw.records import Check, Standing, Verdict, Version
from openclaw.store.people import People
from tests.gateway.harness import TOOLS, assistant, call_text, gateway_config, running, user
from tests.support.scripted_engine import Script
from tests.support.turns import make_turn
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

PATIENCE_MS = 60_000
MARKUP = (
    "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'></p></pre>"
    "<svg onload=window.ran=1><a href='javascript:window.ran=1'>&lt;b&gt; `x`</a>"
)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, tiny_model, codec, _served_engine):
    key = {"api_key": "open-sesame"}
    config = gateway_config(tmp_path_factory.mktemp("keyed"), tiny_model, _served_engine[1], gateway=key)
    with ExitStack() as stack:
        with patch.object(Codec, "load", return_value=codec):
            gateway = stack.enter_context(running(config))
        yield gateway


@pytest.fixture(scope="module")
def browser(_shared_gateway, keyed):
    """Playwright runs an event loop on this thread, and the gateways can stop only once that has ended."""
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens the page. It must raise no error, break no policy, and ask nothing of any other host."""
    problems = []
    with browser.new_page() as page:
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))

        def visit(gateway, view="overview"):
            page.on("request", lambda sent: sent.url.startswith(gateway.url) or problems.append(sent.url))
            page.goto(f"{gateway.url}/ui#{view}")
            return page

        yield visit
    assert not problems


def button(place, name):
    return place.get_by_role("button", name=name)


def refresh(page):
    """What the page does every two seconds."""
    page.evaluate("import('./ui/page.js').then(({page}) => page.refresh())")


def tab_to(page, target):
    target.wait_for()
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError("Tab never reaches it")


def corrected(gateway, session_id, request, reply="At length.", correction="Shorter, please."):
    """A chat of two turns, of which the judge disapproved the first. Returns that one's id."""
    turn_id = gateway.chat([user(request)], reply, session_id=session_id)
    gateway.chat([user(request), assistant(reply), user(correction)], session_id=session_id)
    gateway.store.turns.record_verdict(turn_id, Verdict(-1.0, hints=(correction,)))
    return turn_id


def test_find_a_turn_and_rate_it(shared, visit):
    turn_id = corrected(shared, "trip/lisbon ✓", "Plan a weekend", "Ride tram 28.")
    for n in range(21):
        shared.chat([user(f"Small talk {n}")], session_id=f"talk-{n}")
    page = visit(shared, "conversations")
    button(page, "Older").click()
    expect(button(page, "Plan a weekend")).to_be_visible()
    page.get_by_label("Search").fill("TRAM 28")
    expect(page.locator(".session .match")).to_have_text(["Ride tram 28."])
    page.locator(".session").click()
    turn = page.locator(".turn").first
    expect(turn).to_contain_text("Disapproved by the judge")
    expect(turn.locator(".hint")).to_contain_text("Shorter, please.")

    shared.store.versions.add(Version("v7-tram", "base", 7, 0.0, "rl", 1, {}))
    shared.store.turns.mark_trained([shared.sealed(turn_id)], "v7-tram")
    sent = []
    page.on("request", lambda each: each.url.endswith("/feedback") and sent.append(each.post_data_json))

    def click(name, *findings):
        button(turn, name).click()
        expect(turn.locator(".finding")).to_have_text(["Disapproved by the judge", *findings])
        expect(button(turn, name)).to_be_enabled()
        expect(turn).to_contain_text("Trained into v7")

    click("Thumbs down", "Disapproved by you")
    turn.get_by_label("What would be better?").fill("Name a museum.")
    click("Save hint", "Disapproved by you")
    expect(turn.locator(".hint")).to_have_text(["HintShorter, please.", "Your wordsName a museum."])
    click("Thumbs up", "Approved by you")
    expect(button(turn, "Thumbs up")).to_have_attribute("aria-pressed", "true")
    click("Thumbs up")
    expect(turn.locator(".thumb[aria-pressed=true]")).to_have_count(0)
    given = [{"score": -1}, {"text": "Name a museum."}, {"score": 1}, {"score": 0}]
    assert sent == [{"id": turn_id, **each} for each in given]
    verdict = shared.sealed(turn_id).verdict
    assert (verdict.reward, verdict.hints) == (-1, ("Shorter, please.", "Name a museum."))


def test_a_long_conversation_opens_at_the_match_and_loads_more_on_demand(shared, visit):
    for number in range(45):
        index = shared.store.sessions.next_index("long")
        shared.store.turns.capture(make_turn(session_id="long", turn_index=index, request=f"Step {number}."))
    page, urls = visit(shared, "conversations"), []
    page.on("request", lambda sent: urls.append(sent.url))
    page.get_by_label("Search").fill("Step 25.")
    expect(page.locator(".session .match")).to_have_text(["Step 25."])
    page.locator(".session").click()

    def shows(start, end):
        expect(page.locator(".turn .user .text")).to_have_text([f"Step {n}." for n in range(start, end)])

    shows(20, 40)
    button(page, "Show later turns · 5 more").click()
    shows(20, 45)
    button(page, "Show earlier turns · 20 more").click()
    shows(0, 45)
    expect(page.locator("button.load")).to_have_count(0)
    assert not any("summary" in url for url in urls)


def test_roll_back_and_pause_by_keyboard(shared, visit):
    first, second = shared.publish(), shared.publish()
    checks = (Check("refusals", False, "it refused 5 of 8"),)
    shared.store.versions.add(Version("v3-bad", second, 3, 0.0, "rl", 4, {}, Standing.REJECTED, checks))
    page = visit(shared)
    rejected = page.get_by_role("row").filter(has_text="v3-bad")
    expect(rejected).to_contain_text("Rejected: it refused 5 of 8")
    expect(rejected.get_by_role("button")).to_have_count(0)

    tab_to(page, button(page, "Pause learning"))
    page.keyboard.press("Space")
    expect(page.locator(".next .answer")).to_contain_text("Learning is paused")
    expect(button(page, "Resume learning")).to_be_enabled()
    page.keyboard.press("Space")
    expect(button(page, "Pause learning")).to_be_focused()
    assert not shared.status()["paused"]

    tab_to(page, button(page, f"Roll back to {first}"))
    page.keyboard.press("Enter")
    expect(button(page.get_by_role("row").filter(has_text=first), "Serving")).to_be_focused()
    assert shared.status()["version"] == first
    expect(page.get_by_role("row").filter(has_text="Taken back")).to_contain_text([second])
    third = shared.publish()
    expect(button(page.get_by_role("row").filter(has_text=third), "Serving")).to_be_visible()

    shared.store.versions.folder(second).rename(shared.store.data_dir / "moved")
    button(page, f"Promote {second}").click()
    expect(page.get_by_role("status")).to_contain_text("is damaged")


def test_forget_asks_first_and_names_the_versions(shared, visit):
    turn_id = corrected(shared, "..", "My cat is Pangur")
    shared.store.versions.add(Version("v1-cat", "base", 1, 0.0, "rl", 1, {}), [turn_id])
    page = visit(shared, "conversations")
    tab_to(page, button(page, "My cat is Pangur"))
    page.keyboard.press("Enter")
    expect(page.locator(".reader")).to_be_focused()
    tab_to(page, button(page, "Forget…"))
    for refusal in ("Enter", "Escape"):
        page.keyboard.press("Enter")
        expect(button(page, "Cancel")).to_be_focused()
        page.keyboard.press(refusal)
        expect(button(page, "Forget…")).to_be_focused()
    assert shared.store.sessions.get("..")

    page.keyboard.press("Enter")
    expect(page.locator("#forget-list")).to_contain_text("My cat is Pangur2 turnsv1-cat learned from it.")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".reader")).to_contain_text("Forgot 2 turnsv1-cat learned from it.")
    assert shared.store.sessions.get("..") is None
    assert "Pangur" not in page.content()


def test_forget_names_every_conversation_and_asks_again_if_more_would_go(shared, visit):
    messages = [user("My locker's PIN is 4711")]

    def go_on(session_id, text):
        messages.extend([assistant("Noted."), user(text)])
        shared.chat(messages, "Noted.", session_id=session_id)

    shared.chat(messages, "Noted.", session_id="locker")
    go_on("renamed", "Where is the gym?")
    page = visit(shared, "conversations")
    button(page, "My locker's PIN").click()
    button(page, "Forget…").click()
    listed = page.locator("#forget-list li")
    expect(listed).to_have_text(["My locker's PIN is 47111 turn", "Where is the gym?1 turn"])

    go_on("renamed", "And the pool?")
    button(page, "Forget it").click()
    expect(page.get_by_role("dialog")).to_contain_text("Nothing was erased")
    expect(listed.last).to_have_text("Where is the gym?2 turns")
    assert shared.store.sessions.get("locker")
    button(page, "Forget it").click()
    expect(page.locator(".reader")).to_contain_text("Forgot 3 turns")
    assert (shared.store.sessions.get("locker"), shared.store.sessions.get("renamed")) == (None, None)


def test_markup_stays_text_and_fits_a_phone(shared, visit):
    corrected(shared, MARKUP, MARKUP, MARKUP, MARKUP)
    shared.engine.say(call_text(MARKUP))
    asked = [user("w" * 4000)]
    call = shared.post(asked, session_id=MARKUP, tools=TOOLS).json()["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": MARKUP}
    shared.chat([*asked, call, result], session_id=MARKUP, tools=TOOLS)
    page = visit(shared, "conversations")
    page.set_viewport_size({"width": 360, "height": 700})

    def is_harmless():
        assert page.locator("main :is(script, img, [onload], [href^=javascript])").count() == 0
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth <= innerWidth]") == [
            None,
            True,
        ]

    page.get_by_label("Search").fill("onerror")
    expect(page.locator(".match")).to_contain_text("onerror='window.ran = 1'>")
    is_harmless()
    page.locator(".session").click()
    for place in ("header h2", ".user .text", ".model .text", ".hint .text", ".tool .text"):
        expect(page.locator(f".reader {place}").first).to_have_text(MARKUP)
    expect(page.locator(".model pre")).to_contain_text(MARKUP)
    is_harmless()
    button(page, "Forget…").click()
    expect(page.locator("#forget-list .text").first).to_contain_text("<script>")
    button(page, "Cancel").click()

    shared.engine.answer = lambda body: MARKUP
    page.get_by_role("link", name="Chat").click()
    page.get_by_label("Message").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".round .text")).to_have_text([MARKUP] * 3)
    is_harmless()
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".curve")).to_be_visible()
    is_harmless()


def test_the_chat_compares_and_teaches(shared, visit):
    version, gate = shared.publish(), threading.Event()
    held = Script("Seven minutes, no more.", gate=gate, at=len(shared.engine.encode("Seven")))
    shared.engine.answer = lambda body: held if body["model"] == version else "A long list."
    captured = shared.status()["turns"]["captured"]
    page = visit(shared, "chat")

    def say(text):
        expect(button(page, "Send")).to_be_visible()
        page.get_by_label("Message").fill(text)
        page.keyboard.press("Enter")

    say("Boil an egg?")
    expect(page.locator(".side .text")).to_have_text(["A long list.", "Seven"])
    gate.set()
    expect(page.locator(".side.current")).to_contain_text("Waiting for feedback")
    say("Too vague.")
    button(page.locator(".round").nth(1), "Thumbs up").click()
    expect(page.locator(".finding")).to_have_text(["Waiting for the judge", "Approved by you"])
    ((turn_id, feedback),) = shared.feedback().items()
    turn = shared.turn(turn_id)
    assert (feedback, turn.policy_version, turn.reply["content"]) == ("Too vague.", version, held.text)

    gate.clear()
    say("Never mind.")
    expect(page.locator(".side.current .text").nth(2)).to_have_text("Seven")
    button(page, "Stop").click()
    expect(page.locator(".side.current").last).to_contain_text("Stopped.")
    eventually(lambda: not shared.engine.generating)
    assert shared.status()["turns"]["captured"] == captured + 2

    shared.http.delete(f"/api/sessions/{turn.session_id}").raise_for_status()
    refresh(page)
    expect(page.locator(".round")).to_have_count(0)  # or the next message would store it all again


def test_a_refresh_leaves_focus_selection_and_drafts_alone(shared, visit):
    turn_id = corrected(shared, "reading", "Select these words")
    shared.http.post("/v1/feedback", json={"id": turn_id, "score": -1})
    shared.chat([user("Newer")], session_id="newer")
    page = visit(shared, "conversations")
    entry = button(page, "Select these words")
    entry.click()
    expect(page.locator(".reader")).to_be_focused()
    page.get_by_label("What would be better?").fill("Half a thou")
    entry.focus()
    page.locator(".user .text").first.evaluate("element => getSelection().selectAllChildren(element)")

    shared.chat([user("One more")], session_id="reading")
    expect(page.locator(".turn")).to_have_count(3)
    expect(page.locator(".session").first).to_contain_text("Select these words")
    expect(entry).to_be_focused()
    expect(page.get_by_label("What would be better?")).to_have_value("Half a thou")
    assert page.evaluate("getSelection().toString()") == "Select these words"


def test_the_key_and_an_empty_store(keyed, visit, browser, tmp_path):
    page, urls = visit(keyed), []
    page.on("request", lambda sent: urls.append(sent.url))
    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.type("wrong ключ\n")
    expect(page.get_by_text("That is not a valid key.")).to_be_visible()
    page.keyboard.type("open-sesame\n")
    expect(page.locator(".next .answer")).to_contain_text("No turn has been captured yet.")
    expect(page.locator(".better")).to_contain_text("Too early to tell")
    expect(page.locator(".reached .figure")).to_have_text(["0"] * 4)

    page.reload()
    page.get_by_role("link", name="Conversations").click()
    expect(page.get_by_text("No conversations yet")).to_be_visible()
    assert not any("sesame" in url for url in [*urls, page.url])

    light, dark = save(browser, keyed.url, tmp_path / "images", "open-sesame")
    assert light.read_bytes() != dark.read_bytes()

    page.context.set_offline(True)
    refresh(page)
    expect(page.locator(".alert")).to_contain_text("The gateway does not answer.")
    page.context.set_offline(False)
    refresh(page)
    expect(page.locator(".alert")).to_have_count(0)


def test_a_persons_key_shows_whose_page_it_is_and_only_theirs(keyed, visit):
    keys = {name: People(keyed.store).add(name, name == "webui")[1] for name in ("first", "second", "webui")}
    keyed.post([user("My cat is Pangur")], {"x-api-key": keys["first"]})
    turn_id = keyed.post([user("My dog is Argos")], {"x-api-key": keys["first"]}).json()["id"]
    People(keyed.store).store("first").versions.add(Version("v1-dog", "base", 1, 0.0, "rl", 1, {}), [turn_id])
    page = visit(keyed, "conversations")
    page.get_by_label("Key").fill(keys["webui"])
    button(page, "Unlock").click()
    expect(page.get_by_text("That key is a front end's")).to_be_visible()
    page.get_by_label("Key").fill(keys["first"])
    button(page, "Unlock").click()
    expect(page.locator("#serving .person")).to_have_text("first")
    expect(page.get_by_text("My cat is Pangur").first).to_be_visible()
    for label in ("My dog is Argos", "Forget…", "Forget it"):
        button(page, label).click()
    expect(page.locator(".reader")).to_contain_text("openclaw-rl replay --person first")

    button(page, "Sign out").click()
    page.get_by_label("Key").fill(keys["second"])
    button(page, "Unlock").click()
    expect(page.locator("#serving .person")).to_have_text("second")
    expect(page.get_by_text("No conversations yet")).to_be_visible()
    assert "Pangur" not in page.content()
