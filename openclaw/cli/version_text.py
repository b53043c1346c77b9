"""The versions in the terminal, in the order and the words of the dashboard."""

from typing import TYPE_CHECKING

from openclaw.cli.common import console, local_time, print_text
from openclaw.cli.lessons import show_words
from openclaw.records import BASE, Json
from openclaw.text.counting import counted

if TYPE_CHECKING:
    from openclaw.store import Store

_MARGIN = " " * 4
_STYLES = {"passed": "green", "failed": "red", "unchecked": "yellow"}
_REPLIES = 2
"""How many are printed for each finding. `--json` has all that are kept."""


def show_versions(document: Json, store: "Store") -> None:
    by_name = {each["name"]: each for each in document["versions"]}
    console.print("The serving line", style="bold underline")
    for name in document["line"]:
        if name != BASE:
            _show_entry(by_name[name])
    print_text(BASE, "bold", end="  ")
    print_text(*("Serving", "bold green") if document["current"] == BASE else ("Earlier",))
    print_text(f"{_MARGIN}The model as it came")
    if others := [each for each in document["versions"] if each["name"] not in document["line"]]:
        console.print("\nOff the line", style="bold underline")
        for each in others:
            _show_entry(each)
    console.print()
    if hidden := document["total"] - len(by_name):
        print_text(f"--limit lists {counted(hidden, 'older version')} too.", "dim")
    if by_name:
        print_text(f"`{store.command('versions NAME')}` shows one, with the gate's findings.", "dim")
    else:
        print_text(f"No version has been trained yet. `{store.command('teach')}` gives it a lesson.", "dim")
    if document["paused"]:
        print_text(f"Learning is paused. `{store.command('resume')}` goes on.")


def show_version(version: Json) -> None:
    _show_entry(version)
    if version["kept_lessons"]:
        console.print("\nIt also holds", style="bold")
        for lesson in version["kept_lessons"]:
            show_words(lesson)
    if version["conversations"]:
        console.print("\nFrom these conversations", style="bold")
        for each in version["conversations"]:
            print_text(f"{_MARGIN}{each['title']} ({each['session_id']})")
        if more := version["more_conversations"]:
            print_text(f"{_MARGIN}and {more:,} more", "dim")
    if version["findings"]:
        console.print("\nWhat the gate found", style="bold")
    for finding in version["findings"]:
        print_text(f"{finding['outcome']:<10}", _STYLES[finding["outcome"]], end="")
        print_text(f"{finding['title']}. {finding['detail']}".rstrip())
        if finding["lesson"]:
            _quote("Lesson", finding["lesson"])
        telling = [each for each in finding["replies"] if each["faulty"] or finding["name"] == "took"]
        for each in telling[:_REPLIES]:
            _quote("Asked", each["request"])
            _quote("Faulty" if each["faulty"] else "Reply", each["reply"])


def _show_entry(version: Json) -> None:
    is_serving = version["place"] == "Serving"
    print_text(version["name"], "bold", end="  ")
    print_text(version["place"], "bold green" if is_serving else None, end="  ")
    removed = ", files removed" if not version["kept"] and version["standing"] != "rejected" else ""
    print_text(f"{local_time(version['created_at'])}, from {version['parent_label']}{removed}", "dim")
    print_text(f"{_MARGIN}{version['summary']}")
    for lesson in version["learned"]:
        show_words(lesson)
    for lesson in version["unlearned"]:
        print_text(f"{_MARGIN}Left out:", "dim")
        show_words(lesson)
    if version["kept"] and (dropped := version["dropped_lessons"]):
        print_text(f"{_MARGIN}Holds {counted(len(dropped), 'dropped lesson')}: {' '.join(dropped)}", "yellow")
    print_text(f"{_MARGIN}{version['gate']['summary']}", _STYLES[version["gate"]["outcome"]])


def _quote(label: str, text: str) -> None:
    print_text(f"{'':<10}{label:<7}| {' '.join(text.split())}", "dim")
