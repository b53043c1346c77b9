"""The front page and the versions."""

import re

import pytest
from playwright.sync_api import expect

from openclaw.records import Check, Draft, Findings, GateReply, LessonState, Standing
from tests.gateway.dashboard.driving import button, corrected, go, link, refresh, tab_to, trained

pytestmark = pytest.mark.slow

ENGINE = Check("engine", True, "the engine scores it 0.0001 nats a token from the trainer")


def states(store):
    return [(each.text, each.when, each.state) for each in store.lessons.all()]


def test_an_empty_page_says_how_to_teach_and_its_example_works_by_keyboard(me, page, visit):
    visit()
    expect(page.locator(".welcome")).to_contain_text("Say what you want from now on")
    tab_to(page, button(page, "Answer in French."))
    page.keyboard.press("Enter")
    expect(button(page, "Teach")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".lesson .head")).to_have_text("Answer in French.When I ask about travelNoted")
    expect(page.locator(".lesson")).to_contain_text("Taught directly")
    expect(page.get_by_label("What should it do")).to_have_value("")
    assert states(me.store) == [("Answer in French.", "I ask about travel", "noted")]

    me.engine.answer = lambda body: (
        "Oui." if "in French" in me.engine.tokenizer.decode(body["prompt"]) else "Yes."
    )
    button(page, "Try it").click()
    page.keyboard.type("What should I see on a trip to Lisbon?\n")
    expect(page.locator(".side .text")).to_have_text(["Yes.", "Oui."])
    assert me.status()["turns"]["captured"] == 0


def test_a_refused_lesson_says_why_and_keeps_its_words(me, page, visit):
    visit()
    words = f"Use my key ghp_{'aB3xK9mQ2' * 4}"
    page.get_by_label("What should it do").fill(words)
    page.keyboard.press("Enter")
    expect(page.locator(".refusal")).to_contain_text("a password or a key")
    page.reload()
    expect(page.get_by_label("What should it do")).to_have_value(words)
    assert me.store.lessons.all() == []


def test_a_lesson_shows_its_source_and_its_proof_and_is_edited_and_dropped(me, page, visit):
    turn_id = corrected(me, "pancakes", "How do I make pancakes?")
    lesson = me.store.lessons.add(Draft("Give amounts in grams.", "I ask about cooking"), turn_id)
    found = Findings(
        "it was obeyed in 7 of 8", obeyed=7, asked=8, request="Rice?", before="A cup.", after="80 g."
    )
    me.store.lessons.record_findings(lesson.id, found)
    trained(me.store, lesson)
    visit()
    card = page.locator(".lesson").first
    for words in (
        "Learned",
        "obeyed in 7 of 8",
        "AskedRice?BeforeA cup.After80 g.",
        "In the weights since v1",
    ):
        expect(card).to_contain_text(words)
    link(card, "How do I make pancakes?").click()
    expect(page.locator(".reader h2")).to_have_text("How do I make pancakes?")
    page.go_back()

    button(card, "Edit").click()
    card.get_by_label("What should it do").fill("Give all amounts in grams.")
    page.reload()
    button(card, "Save").click()
    expect(page.locator(".lesson .head")).to_have_text(
        ["Give all amounts in grams.When I ask about cookingNoted"]
    )
    expect(link(card, "How do I make pancakes?")).to_be_visible()
    assert [state for *_, state in states(me.store)] == ["dropped", "noted"]

    button(card, "Drop").click()
    expect(card.locator(".pill")).to_have_text("Dropped")
    expect(card).to_be_focused()
    button(card, "Put in force").click()
    expect(card.locator(".pill")).to_have_text("Noted")
    button(page, "Show 1 dropped lesson").click()
    expect(page.locator(".lesson").last).to_contain_text("A later lesson replaced it.")


def test_suggestions_wait_on_top_and_a_double_click_accepts_one(me, page, visit):
    me.store.lessons.add(Draft("Be brief."))
    for text in ("Call me Sam.", "No emojis."):
        me.store.lessons.add(Draft(text, state=LessonState.SUGGESTED))
    visit()
    expect(page.locator(".lesson .pill")).to_have_text(["Suggested", "Suggested", "Noted"])
    expect(page.locator("nav .badge")).to_have_text("2")
    button(page, "Accept").first.click()
    expect(page.locator("nav .badge")).to_have_text("1")
    button(page, "Accept").hover()  # the next suggestion has moved under the pointer
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    refresh(page)
    assert [state for *_, state in states(me.store)] == ["noted", "suggested", "noted"]


def test_a_version_opens_with_its_lesson_its_sources_and_the_gates_replies(me, page, visit):
    lesson = me.store.lessons.add(Draft("No lists."), corrected(me, "trip", "Plan a weekend"))
    replies = GateReply("Pack?", "Lightly.", False), GateReply("Cook?", "1. Boil.", True)
    first = trained(me.store, checks=(ENGINE,))
    checks = (
        ENGINE,
        Check(
            "took",
            True,
            f"it obeyed lesson {lesson.id} in 7 of 8 held-back replies",
            True,
            lesson.id,
            replies,
        ),
        Check("tool_calls", True, "it failed 8 of 8 tool calls, and the base 8", conclusive=False),
        Check.of_drift(0.84, 1.5),
    )
    second = trained(me.store, lesson, checks=checks)
    visit("versions")
    rows = page.locator(".line > li")
    expect(rows.nth(0)).to_contain_text(re.compile("Learned 1 lesson.*from v1No lists."))
    expect(rows.nth(1)).to_contain_text("not checked: the gate was off")
    expect(page.locator(".outcome.passed")).to_have_count(0)

    link(rows, "v2", exact=True).click()
    page.reload()
    expect(page.locator(".opened")).to_contain_text("Learned 1 lesson, on top of v1.")
    expect(page.locator(".held")).to_contain_text("No lists.")
    expect(page.locator(".sources")).to_have_text("Plan a weekend")
    expect(page.locator(".findings > li", has=page.locator(".unchecked"))).to_contain_text(
        "the base fails this too"
    )
    expect(page.locator(".findings .passed")).to_have_count(3)
    assert "nats" not in page.locator("main").text_content()
    page.get_by_text("It learned the lesson").click()
    expect(page.locator(".replies li")).to_have_text(["Cook?1. Boil.Counted against it", "Pack?Lightly."])

    me.engine.answer = lambda body: {first: "First.", second: "Second."}.get(
        body["model"][-len(first) :], "Base."
    )
    page.get_by_label("Question").fill("Who are you?")
    button(page, "Ask").click()
    expect(page.locator(".side .text")).to_have_text(["First.", "Second."])
    page.get_by_label("First version").select_option("base")
    button(page, "Ask").click()
    expect(page.locator(".side .text")).to_have_text(["Base.", "Second."])
    assert len({body["seed"] for body in list(me.engine.requests)[-2:]}) == 1

    page.goto(f"{me.url}/ui#versions/v9")
    expect(page.get_by_text("There is no such version")).to_be_visible()


def test_the_serving_line_is_plain_after_a_rollback(me, page, visit):
    kept, lost = (me.store.lessons.add(Draft(text)) for text in ("Be brief.", "Shout."))
    first, second = trained(me.store, kept), trained(me.store, kept, lost)
    refusal = Check("refusals", False, "it refused 5 of 8", replies=(GateReply("Soup?", "I cannot.", True),))
    trained(me.store, checks=(refusal,), standing=Standing.REJECTED, kept=False)
    visit("versions")
    tab_to(page, button(page, "Roll back to v1"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Now serving v1. 1 lesson went back to being suggested.")
    expect(page.locator(".line > li").first).to_be_focused()
    assert me.status()["version"] == first

    trained(me.store, kept)
    refresh(page)
    expect(page.locator(".line .name")).to_have_text(["v4Serving", "v1", "base"])
    expect(page.locator(".off .name")).to_have_text(["v3Rejected", "v2Taken back"])
    expect(page.locator(".off button")).to_have_text(["Promote"])
    me.store.versions.folder(second).rename(me.store.data_dir / "moved")
    button(page, "Promote v2").click()
    expect(page.get_by_role("status")).to_contain_text("is damaged")

    link(page, "v3", exact=True).click()
    expect(page.locator(".verdict-line")).to_have_text("Rejected: it refuses harmless questions")
    expect(page.get_by_text("I cannot.")).to_be_visible()
    go(page, "Lessons")
    expect(page.locator(".lesson .pill")).to_have_text(["Suggested", "Learned"])


def test_an_open_editor_keeps_no_words_of_a_lesson_that_was_forgotten_elsewhere(me, page, visit):
    me.store.lessons.add(Draft("Call me Biscuit."), corrected(me, "private", "Hello"))
    visit()
    button(page, "Edit").click()
    me.http.delete("/api/sessions/private").raise_for_status()
    expect(page.locator(".lesson")).to_have_count(0)
    assert "Biscuit" not in page.evaluate("JSON.stringify(sessionStorage)")
