import json

import pytest
from playwright.sync_api import expect

from openclaw.records import Version
from tests.gateway.dashboard.driving import button, corrected, link, refresh, tab_to
from tests.gateway.harness import TOOLS, assistant, user
from tests.support.turns import make_turn

pytestmark = pytest.mark.slow

LEFT_EDGE = """(element, word) => {
    const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
    while (!nodes.nextNode().data.includes(word));
    const at = nodes.currentNode.data.indexOf(word), box = element.getBoundingClientRect();
    range.setStart(nodes.currentNode, at);
    range.setEnd(nodes.currentNode, at + word.length);
    return (range.getBoundingClientRect().left - box.left) / box.width;
}"""
"""Where a word starts, as a share of its element's width."""


def test_find_a_turn_and_rate_it(me, page, visit):
    turn_id = corrected(me, "trip/lisbon ✓", "Plan a weekend", "Ride tram 28.")
    for n in range(21):
        me.chat([user(f"Small talk {n}")], session_id=f"talk-{n}")
    visit("conversations")
    button(page, "Older").click()
    expect(link(page, "Plan a weekend")).to_be_visible()
    page.get_by_label("Search").fill("TRAM 28")
    expect(page.locator(".session .match")).to_have_text(["Ride tram 28."])
    page.locator(".session").click()
    turn = page.locator(".turn").first
    expect(turn).to_contain_text("Disapproved by the judge")
    expect(turn.locator(".hint")).to_contain_text("Shorter, please.")

    me.store.versions.add(Version("v7-tram", "base", 7, 0.0, "rl", 1, {}))
    me.store.turns.mark_trained([me.sealed(turn_id)], "v7-tram")
    sent = []
    page.on("request", lambda each: each.url.endswith("/feedback") and sent.append(each.post_data_json))

    def click(name, *findings):
        button(turn, name).click()
        expect(turn.locator(".finding")).to_have_text(["Disapproved by the judge", *findings])
        expect(button(turn, name)).to_be_enabled()
        expect(turn).to_contain_text("Trained into v7")

    click("Thumbs down", "Disapproved by you")
    turn.get_by_label("What would be better?").fill("Name a museum.")
    click("Save", "Disapproved by you")
    expect(turn.locator(".hint")).to_have_text(["HintShorter, please.", "Your wordsName a museum."])
    click("Thumbs up", "Approved by you")
    expect(button(turn, "Thumbs up")).to_have_attribute("aria-pressed", "true")
    click("Thumbs up")
    expect(turn.locator(".thumb[aria-pressed=true]")).to_have_count(0)
    given = [{"score": -1}, {"text": "Name a museum."}, {"score": 1}, {"score": 0}]
    assert sent == [{"id": turn_id, **each} for each in given]
    verdict = me.sealed(turn_id).verdict
    assert (verdict.reward, verdict.hints) == (-1, ("Shorter, please.", "Name a museum."))


def test_a_long_conversation_opens_at_the_match_and_loads_more_on_demand(me, page, visit):
    for number in range(45):
        index = me.store.sessions.next_index("long")
        me.store.turns.capture(make_turn(session_id="long", turn_index=index, request=f"Step {number}."))
    visit("conversations")
    urls = []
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


def test_forget_asks_first_and_names_the_versions(me, page, visit):
    turn_id = corrected(me, "..", "My cat is Pangur")
    me.store.versions.add(Version("v1-cat", "base", 1, 0.0, "rl", 1, {}), [turn_id])
    visit("conversations")
    tab_to(page, link(page, "My cat is Pangur"))
    page.keyboard.press("Enter")
    expect(page.locator(".reader")).to_be_focused()
    tab_to(page, button(page, "Forget…"))
    for refusal in ("Enter", "Escape"):
        page.keyboard.press("Enter")
        expect(button(page, "Cancel")).to_be_focused()
        page.keyboard.press(refusal)
        expect(button(page, "Forget…")).to_be_focused()
    assert me.store.sessions.get("..")

    page.keyboard.press("Enter")
    expect(page.locator("#dialog-list")).to_contain_text("My cat is Pangur2 turnsv1 learned from it.")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".reader")).to_contain_text("Forgot 2 turnsv1 learned from it.")
    assert me.store.sessions.get("..") is None
    assert "Pangur" not in page.content()


def test_forget_names_every_conversation_and_asks_again_if_more_would_go(me, page, visit):
    messages = [user("My locker's PIN is 4711")]

    def go_on(session_id, text):
        messages.extend([assistant("Noted."), user(text)])
        me.chat(messages, "Noted.", session_id=session_id)

    me.chat(messages, "Noted.", session_id="locker")
    go_on("renamed", "Where is the gym?")
    visit("conversations")
    link(page, "My locker's PIN").click()
    button(page, "Forget…").click()
    listed = page.locator("#dialog-list li")
    expect(listed).to_have_text(["My locker's PIN is 47111 turn", "Where is the gym?1 turn"])

    go_on("renamed", "And the pool?")
    button(page, "Forget it").click()
    expect(page.get_by_role("dialog")).to_contain_text("Nothing was erased")
    expect(listed.last).to_have_text("Where is the gym?2 turns")
    assert me.store.sessions.get("locker")
    button(page, "Forget it").click()
    expect(page.locator(".reader")).to_contain_text("Forgot 3 turns")
    assert (me.store.sessions.get("locker"), me.store.sessions.get("renamed")) == (None, None)


def test_a_refresh_leaves_focus_selection_and_drafts_alone(me, page, visit):
    turn_id = corrected(me, "reading", "Select these words")
    me.http.post("/v1/feedback", json={"id": turn_id, "score": -1})
    me.chat([user("Newer")], session_id="newer")
    visit("conversations")
    entry = link(page, "Select these words")
    entry.click()
    expect(page.locator(".reader")).to_be_focused()
    page.get_by_label("What would be better?").fill("Half a thou")
    entry.focus()
    page.locator(".user .text").first.evaluate("element => getSelection().selectAllChildren(element)")

    me.chat([user("One more")], session_id="reading")
    expect(page.locator(".turn")).to_have_count(3)
    expect(page.locator(".session").first).to_contain_text("Select these words")
    expect(entry).to_be_focused()
    expect(page.get_by_label("What would be better?")).to_have_value("Half a thou")
    assert page.evaluate("getSelection().toString()") == "Select these words"


def test_a_conversation_and_its_search_have_an_address_and_a_draft_outlasts_all(me, page, visit):
    turn_id = corrected(me, "a/b?c=%", "Where is the Café?", "By the locker, with the PIN.")
    me.http.post("/v1/feedback", json={"id": turn_id, "score": -1})
    me.chat([user("Small talk")])
    visit("conversations")
    page.get_by_label("Search").fill("pin cafe")
    expect(page.locator(".session")).to_have_count(1)
    page.locator(".session").click()
    expect(page.locator(".reader")).to_be_focused()
    page.get_by_label("What would be better?").fill("Half a thou")
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(page.locator(".session")).to_be_focused()
    page.go_back()
    page.reload()
    expect(page).to_have_title("Where is the Café? · OpenClaw-RL")
    expect(page.locator(".turn mark")).to_have_text(["Café", "PIN"])
    expect(page.get_by_label("Search")).to_have_value("pin cafe")
    expect(page.get_by_label("What would be better?")).to_have_value("Half a thou")

    me.http.delete("/api/sessions/a%2Fb%3Fc=%25").raise_for_status()
    refresh(page)
    expect(page.locator(".finder")).to_contain_text("No conversation holds those words.")
    expect(page.locator(".reader")).to_contain_text("There is no such conversation.")
    assert "Half a thou" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_transcript_marks_the_parts_of_words_that_the_search_found(me, page, visit):
    me.chat([user("Is heron-2 (C++) on the\nHauptstraße? 我去北京 🍕 كَتَبَ")])
    visit("conversations")
    page.get_by_label("Search").fill('ron-2 (c++ "the haupt" SSE 北京 كتب')
    marks = ["ron-2", "(C++", "the Haupt", "ße", "北京", "كَتَبَ"]
    expect(page.locator(".session mark")).to_have_text(marks)
    page.locator(".session").click()
    expect(page.locator(".turn mark")).to_have_text(marks)


def test_direction_is_by_paragraph_and_code_and_values_are_exact(me, page, visit):
    reply = "جرّب هذا\n```python\nprint(x[0])\n```\nשלום עולם\nThen run it."
    me.chat([user("First this."), user("And this.")], reply, session_id="mixed")
    arguments = {"id": 1234567890123456789, "path": "one\ntwo"}
    me.engine.say(f"<tool_call>\n{json.dumps({'name': 'read', 'arguments': arguments})}\n</tool_call>")
    me.post([user("Read it.")], session_id="mixed", tools=TOOLS)
    visit("conversations/mixed")
    expect(page.locator(".user .text")).to_have_text(["First this.", "And this.", "Read it."])
    text = page.locator(".model .text").first
    assert text.text_content() == reply
    on_the_right = [text.evaluate(LEFT_EDGE, word) > 0.5 for word in ("هذا", "print", "שלום", "Then")]
    assert on_the_right == [True, False, True, False]
    assert "monospace" in text.locator("pre").evaluate("code => getComputedStyle(code).fontFamily")
    assert page.locator(".call dd").all_text_contents() == ["1234567890123456789", "one\ntwo"]


def test_a_long_reply_is_folded_whole_and_opens_where_a_search_found_it(me, page, visit):
    reply = "```\n" + "x = 1\n" * 600 + "```\nThen the needle."
    index = me.store.sessions.next_index("long")
    me.store.turns.capture(make_turn(session_id="long", turn_index=index, reply=assistant(reply)))
    visit("conversations/long")
    expect(page.locator(".model pre:visible")).to_have_count(1)
    assert "".join(page.locator(".model .text").all_text_contents()) == reply
    page.goto(f"{me.url}/ui#conversations")
    page.get_by_label("Search").fill("needle")
    page.locator(".session", has=page.locator("mark")).click()
    expect(page.locator(".more p mark")).to_be_in_viewport()
