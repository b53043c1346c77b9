"""Ways to use the page, and to put things behind it."""

from dataclasses import replace

from openclaw.lessons.book import LessonBook
from openclaw.records import Verdict, Version
from tests.gateway.harness import assistant, user

OWNER_KEY = "open-sesame"
MARKUP = (
    "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'></p></pre>"
    "<svg onload=window.ran=1><a href='javascript:window.ran=1'>&lt;b&gt; `x`</a>"
)


def button(place, name, **options):
    return place.get_by_role("button", name=name, **options)


def link(place, name, **options):
    return place.get_by_role("link", name=name, **options)


def go(page, view):
    link(page.get_by_role("navigation"), view).click()


def refresh(page):
    """What the page does every two seconds."""
    page.evaluate("import('./ui/page.js').then(({page}) => page.refresh())")


def tab_to(page, target):
    target.wait_for()
    for _ in range(60):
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


def draw_lessons(store, embedder):
    """What the scorer does."""
    book = LessonBook(store, embedder)
    while saying := store.lesson_queue.next():
        book.hear(saying)


def trained(store, *lessons, checks=(), **changes):
    """Record a child of the serving version, which serves unless `changes` give it a standing."""
    parent = store.versions.current()
    with store.versions.write_candidate(parent) as (name, _):
        pass
    version = Version(name, parent, store.versions.depth(parent) + 1, 0.0, "distill", 1, {}, checks=checks)
    if "standing" in changes:
        store.versions.add(replace(version, **changes))
    else:
        store.versions.publish(replace(version, **changes), [], lessons=[each.id for each in lessons])
    return name
