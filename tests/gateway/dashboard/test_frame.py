"""What holds on every page: keys and people, a gateway that hangs, phones, the dark, and users' text."""

import pytest
from playwright.sync_api import expect

from benchmarks.screenshot import save, teach
from openclaw.records import Check, Draft, Findings, GateReply
from openclaw.store.people import People
from tests.gateway.dashboard.driving import (
    MARKUP,
    OWNER_KEY,
    button,
    corrected,
    draw_lessons,
    go,
    link,
    refresh,
    trained,
)
from tests.gateway.harness import TOOLS, call_text, user

pytestmark = pytest.mark.slow


def test_each_key_shows_only_its_persons_page(me, owner, page):
    people = People(owner.store)
    other, front_end = people.add("second")[1], people.add("webui", True)[1]
    me.store.lessons.add(Draft("My cat is Pangur."))
    urls = []
    page.on("request", lambda sent: urls.append(sent.url))
    page.goto(f"{me.url}/ui")
    expect(page.get_by_label("Key")).to_be_focused()
    for key, answer in [
        ("wrong ключ", "That is not a valid key."),
        (front_end, "That key is a front end's"),
        (me.http.headers["x-api-key"], "My cat is Pangur."),
    ]:
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text(answer)).to_be_visible()
    expect(page.locator("#serving .person")).to_have_text(me.store.person)
    expect(link(page, "People")).to_have_count(0)
    page.get_by_label("What should it do").fill("Pangur is white.")

    people.replace_key(me.store.person)
    refresh(page)
    page.get_by_label("Key").fill(other)
    page.keyboard.press("Enter")
    expect(page.locator("#serving .person")).to_have_text("second")
    expect(page.locator(".welcome")).to_be_visible()
    assert "Pangur" not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")
    page.goto(f"{me.url}/ui#people")
    expect(page.get_by_text("Only the owner manages people")).to_be_visible()
    button(page, "Sign out").click()
    expect(page.get_by_label("Key")).to_be_focused()
    assert not any(other in url for url in urls)


def test_the_owner_adds_rekeys_and_removes_a_person(owner, page, visit):
    def status_for(key):
        return owner.http.get("/api/status", headers={"x-api-key": key}).status_code

    visit("people", owner)
    name = page.get_by_label("Name", exact=True)
    name.fill("default")
    page.keyboard.press("Enter")
    expect(page.locator(".refusal")).to_be_visible()
    name.fill("sam")
    page.keyboard.press("Enter")
    expect(page.get_by_label("The new key")).to_be_focused()
    first = page.get_by_label("The new key").input_value()
    assert status_for(first) == 200

    button(page, "New key: sam").click()
    button(page, "Replace the key").click()
    expect(page.get_by_label("The new key")).not_to_have_value(first)
    second = page.get_by_label("The new key").input_value()
    assert (status_for(first), status_for(second)) == (401, 200)

    People(owner.store).store("sam").lessons.add(Draft("Be brief."))
    button(page, "Remove: sam").click()
    expect(page.locator("#dialog-list li")).to_have_text("sam0 turns, 1 lesson, 0 versions")
    button(page, "Remove for good").click()
    expect(button(page, "Remove: sam")).to_have_count(0)
    assert status_for(second) == 401


def test_a_double_click_pauses_and_the_keyboard_resumes(me, page, visit):
    visit("status")
    expect(page.locator(".next .answer")).to_contain_text("No turn has been captured yet. Teach it with")
    button(page, "Pause learning").click()
    expect(button(page, "Resume learning")).to_be_enabled()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(button(page, "Resume learning")).to_be_enabled()
    expect(page.locator(".next .answer")).to_contain_text("Learning is paused")
    assert me.status()["paused"]
    page.keyboard.press("Space")
    expect(button(page, "Pause learning")).to_be_focused()
    assert not me.status()["paused"]


def test_it_says_when_the_gateway_hangs_or_is_gone(page, visit):
    page.clock.install()
    visit()
    expect(page.locator(".welcome")).to_be_visible()
    trouble, held = page.locator("#trouble"), []
    page.route("**/api/status", lambda route: held.append(route))
    while not held:
        page.clock.run_for(2000)
    page.clock.run_for(5000)
    expect(trouble).to_contain_text("The gateway does not answer. What you see may be out of date.")
    for route in held:
        route.continue_()
    page.unroute("**/api/status")
    refresh(page)
    expect(trouble).to_be_empty()

    page.context.set_offline(True)
    refresh(page)
    expect(trouble).to_contain_text("The gateway does not answer.")


def test_markup_stays_text_and_every_page_fits_a_dark_phone(me, page, visit):
    lesson = me.store.lessons.add(Draft(MARKUP, "w" * 300), corrected(me, MARKUP, MARKUP, MARKUP, MARKUP))
    me.store.lessons.record_findings(lesson.id, Findings("", request=MARKUP, before=MARKUP, after=MARKUP))
    me.engine.say(call_text(MARKUP))
    asked = [user("w" * 4000)]
    call = me.post(asked, session_id=MARKUP, tools=TOOLS).json()["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": MARKUP}
    me.chat([*asked, call, result], session_id=MARKUP, tools=TOOLS)
    check = Check("took", True, "it obeyed", True, lesson.id, (GateReply(MARKUP, MARKUP, True),))
    trained(me.store, lesson, checks=(check,))
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")

    def shows(*places):
        for place in places:
            expect(page.locator(place).first).to_have_text(MARKUP)
        assert page.locator("main :is(script, img, [onload], [href^=javascript])").count() == 0
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") in (
            [None, 360],
            [None, 345],
        )

    visit()
    shows(".words .text", ".before .text", ".after .text")
    assert page.evaluate("getComputedStyle(document.documentElement).backgroundColor") == "rgb(20, 20, 19)"
    go(page, "Versions")
    shows(".row .learned li")
    link(page.locator(".line"), "v1", exact=True).click()
    page.get_by_text("It learned the lesson").click()
    shows(".held .text", ".replies .text")
    go(page, "Conversations")
    page.get_by_label("Search").fill("onerror")
    expect(page.locator(".match mark").first).to_have_text("onerror")
    shows()
    page.locator(".session").click()
    shows(
        *(
            f".reader {place}"
            for place in (".id", ".user .text", ".model .text", ".hint .text", ".tool .text", ".call .text")
        )
    )
    button(page, "Forget…").click()
    expect(page.locator("#dialog-list .name").first).to_contain_text("<script>")
    button(page, "Cancel").click()
    me.engine.answer = lambda body: MARKUP
    go(page, "Chat")
    page.get_by_label("Message").fill(MARKUP)
    page.keyboard.press("Enter")
    shows(".asked .text", ".answered .text")
    go(page, "Status")
    expect(page.locator(".curve")).to_be_visible()
    shows()


def test_the_readmes_picture_is_of_what_was_taught(owner, browser, embedder, tmp_path):
    teach(owner.http, lambda: draw_lessons(owner.store, embedder))
    assert owner.status()["lessons_summary"] == "2 noted, 1 suggested"
    light, dark = save(browser, owner.url, tmp_path / "images", OWNER_KEY)
    assert light.read_bytes() != dark.read_bytes()
