import threading

import pytest
from playwright.sync_api import expect

from openclaw.records import Draft
from tests.gateway.dashboard.driving import button, draw_lessons, go, link, refresh
from tests.support.scripted_engine import Script
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def say(page, text):
    expect(button(page, "Send")).to_be_visible()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def converse(page, text):
    """Say it, and wait until the page has seen the reply stored."""
    stored = page.locator(".round .verdict")
    before = stored.count()
    say(page, text)
    expect(stored).to_have_count(before + 1)


def held_reply(engine):
    """The next reply says "Seven", and the rest once the event is set."""
    engine.say(Script("Seven minutes.", gate=(gate := threading.Event()), at=len(engine.encode("Seven"))))
    return gate


def test_a_message_that_becomes_a_lesson_says_so_and_can_be_undone(me, page, visit, embedder):
    old = me.store.lessons.add(Draft("Always use Celsius."))
    visit("chat")
    converse(page, "How hot should the oven be?")
    converse(page, "From now on, always use Fahrenheit.")
    draw_lessons(me.store, embedder)
    converse(page, "And for bread?")
    rounds = page.locator(".round")
    expect(rounds.nth(1).locator(".heard")).to_contain_text(["Noted as a lesson"])
    expect(page.locator(".notes a")).to_contain_text(["Celsius", "Celsius", "Fahrenheit"])

    button(page, "Undo").click()
    expect(page.locator(".heard")).to_contain_text("Dropped")
    assert me.store.lessons.in_force() == [old]
    link(page.locator(".heard"), "Fahrenheit").click()
    expect(page.locator(".lesson:focus")).to_contain_text("Fahrenheit")

    go(page, "Chat")
    button(rounds.last, "Thumbs down").click()
    page.get_by_label("What would be better?").fill("Too vague")
    button(page, "Save").click()
    expect(rounds.last.locator(".hint")).to_have_text("Your wordsToo vague")
    draw_lessons(me.store, embedder)
    refresh(page)
    button(rounds.last, "Accept").click()
    expect(rounds.last.locator(".heard")).to_contain_text("Noted as a lesson")


def test_the_model_sees_a_stopped_question_and_the_transcript_has_it(me, page, visit):
    visit("chat")
    converse(page, "Hello")
    held_reply(me.engine)
    page.get_by_label("Message").fill("Boil an egg?")
    button(page, "Send").dblclick()
    expect(page.locator(".answered .text").nth(1)).to_have_text("Seven")
    assert me.engine.generating
    button(page, "Stop").click()
    expect(page.locator(".round").last).to_contain_text("Stopped.")
    eventually(lambda: not me.engine.generating)

    converse(page, "Too slow.")
    assert all(said in me.engine.last_prompt for said in ("Boil an egg?", "Seven", "Too slow."))
    link(page, "Open in Conversations").click()
    expect(page.locator(".said .text")).to_have_text(
        ["Hello", "Fine.", "Boil an egg?", "Seven", "Too slow.", "Fine."]
    )


def test_nothing_is_lost_to_an_error_or_a_reload(me, page, visit):
    visit("chat")
    converse(page, "Hello")
    page.context.set_offline(True)
    say(page, "Are you there?")
    expect(page.locator(".round").last).to_contain_text("The gateway does not answer.")
    page.context.set_offline(False)
    page.get_by_label("Message").fill("Half a thou")
    page.reload()
    expect(page.locator(".asked")).to_have_text(["Hello", "Are you there?"])
    expect(page.get_by_label("Message")).to_have_value("Half a thou")

    held_reply(me.engine)
    button(page, "Try again").click()
    expect(page.locator(".answered .text").nth(1)).to_have_text("Seven")
    page.reload()
    expect(page.locator(".answered").last).to_contain_text("Seven")
    button(page, "Edit the message").click()
    expect(page.get_by_label("Message")).to_have_value("Are you there?\nHalf a thou")
    expect(page.locator(".asked")).to_have_text(["Hello"])


def test_a_chat_that_is_forgotten_while_its_reply_streams_is_emptied(me, page, visit):
    visit("chat")
    converse(page, "My locker's PIN is 4711")
    gate = held_reply(me.engine)
    say(page, "Boil an egg?")
    expect(page.locator(".answered .text").nth(1)).to_have_text("Seven")
    forget_the_chat(me)
    gate.set()
    expect(page.locator(".round")).to_have_count(0)
    converse(page, "Hello again")
    assert "4711" not in me.engine.last_prompt + page.evaluate("JSON.stringify(sessionStorage)")
    assert me.status()["turns"]["captured"] == 1


def test_a_message_to_a_chat_that_was_just_forgotten_is_kept_and_not_sent(me, page, visit):
    page.clock.install()
    visit("chat")
    converse(page, "My locker's PIN is 4711")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)  # so that no refresh comes first
    forget_the_chat(me)
    say(page, "And the pool?")
    expect(page.locator(".round")).to_have_count(0)
    expect(page.get_by_label("Message")).to_have_value("And the pool?")
    assert me.status()["turns"]["captured"] == 0


def forget_the_chat(me):
    (session,) = me.http.get("/api/sessions").json()["sessions"]
    me.http.delete(f"/api/sessions/{session['session_id']}").raise_for_status()
