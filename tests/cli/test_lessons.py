"""`teach`, `lessons` and `export lessons`, with no loop running."""

import subprocess
import sys
from pathlib import Path

import pytest

from openclaw.records import Draft, LessonKind, LessonState
from openclaw.store import Store
from tests.support.turns import publish_lessons


@pytest.fixture
def command(run, store):
    return lambda *arguments: run(*arguments, f"data_dir={store.data_dir}")


def in_force(store):
    return [(each.text, each.when) for each in store.lessons.in_force()]


def test_a_lesson_is_taught_before_anything_has_run_and_can_be_dropped_and_accepted(run):
    Path("mine.yaml").write_text("data_dir: elsewhere")
    lesson = run("teach", "mine.yaml", "Write x=1 as x = 1.", "--when", "I ask for code", "--json").json()
    assert in_force(Store(Path("elsewhere"))) == [("Write x=1 as x = 1.", "I ask for code")]
    assert run("lessons", "mine.yaml", "--json").json() == {"lessons": [lesson]}
    assert run("lessons", "drop", lesson["id"][:3], "mine.yaml", "--json").json()["state"] == "dropped"
    assert lesson["id"] not in run("lessons", "mine.yaml").out
    assert lesson["id"] in run("lessons", "--all", "mine.yaml").out
    assert run("lessons", "accept", lesson["id"], "mine.yaml", "--json").json() == lesson


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["teach"], "Give one lesson"),
        (["teach", "Be", "brief"], "in quotes"),
        (["teach", ""], "text"),
        (["teach", "Be brief.", "--file", "a.txt"], "Give no other"),
        (["teach", "--when", "I cook", "--file", "a.txt"], "Give no other"),
        (["teach", "--file", "a.txt"], "Cannot read a.txt"),
        (["lessons", "drop"], "Name the lesson"),
        (["lessons", "accept", "none"], "There is no lesson 'none'"),
        (["export", "lessons"], "--json needs a FILE"),
    ],
)
def test_a_mistake_is_named_and_teaches_nothing(command, store, arguments, problem):
    result = command(*arguments, "--json")
    assert (result.code, store.lessons.all()) == (1, [])
    assert problem in result.json()["error"]


def test_a_file_is_taught_whole_or_not_at_all(command, store):
    Path("mine.md").write_text(f"# Mine\n- Be brief.\n- Use my key ghp_{'aB3xK9mQ2' * 4}\n")
    refused = command("teach", "--file", "mine.md")
    assert "mine.md, line 3" in refused.err
    assert "ghp_" not in refused.err
    assert store.lessons.all() == []

    Path("mine.md").write_text("- Be brief.\n- Call me Sam.\n- Be brief.\n")
    assert "Taught 2 lessons" in command("teach", "--file", "mine.md").out
    assert in_force(store) == [("Be brief.", None), ("Call me Sam.", None)]


def test_a_later_line_replaces_its_opposite(command, store):
    Path("mine.txt").write_text("Always use Celsius.\nAlways use Fahrenheit.\n")
    old, new = command("teach", "--file", "mine.txt", "--json").json()["lessons"]
    assert old["replaced_by"] == new["id"]
    assert in_force(store) == [("Always use Fahrenheit.", None)]


def test_a_file_that_passes_the_limit_teaches_nothing(command, store, monkeypatch):
    monkeypatch.setattr("openclaw.store.lessons.MOST_IN_FORCE", 1)
    Path("mine.txt").write_text("Be brief.\nCall me Sam.\n")
    assert "mine.txt, line 2" in command("teach", "--file", "mine.txt").err
    assert store.lessons.all() == []


def test_exported_lessons_are_taught_back_exactly(command, run, store):
    kept = [
        ("no", None),
        ("Always: be brief #1", "it is 12:30"),
        ("Réponds «oui».\nPuis signe 😀", "I travel"),
        ("When I ask about wine, name a grape.", None),
        ("Use Celsius.", None),
        ("Use Fahrenheit.", None),
        ("Mind my knee.", None, LessonKind.FACT),
        ("Be brief! " * 99 + "Thank you.", None),  # an upgrade suggests hints that `teach` would refuse
        ("👎", None),
    ]
    kept = [*(Draft(*fields) for fields in kept), Draft("Speak Italian.", lasting=False)]
    for draft in kept:
        store.lessons.add(draft)
    store.lessons.add(Draft("Maybe.", state=LessonState.SUGGESTED))
    store.lessons.add(Draft("read(path)", kind=LessonKind.RETRY))
    store.lessons.drop(store.lessons.add(Draft("Shout.")).id)

    assert command("export", "lessons", "out.yaml", "--json").json()["lessons"] == len(kept)
    assert "--force" in command("export", "lessons", "out.yaml").err
    assert command("export", "lessons").out == Path("out.yaml").read_text()
    assert run("teach", "--file", "out.yaml", "data_dir=other").code == 0
    taught = Store(Path("other")).lessons.all()
    assert [Draft(each.text, each.when, each.kind, each.state, each.lasting) for each in taught] == kept


def test_a_lesson_with_a_kind_is_still_held_to_the_stores_limits(command, store):
    for text, problem in [("x" * 1001, "1,000 characters"), (f"Use ghp_{'aB3xK9mQ2' * 4}", "a key")]:
        Path("mine.yaml").write_text(f"- Be brief.\n- {{text: {text}, kind: wish}}\n")
        error = command("teach", "--file", "mine.yaml").err
        assert "line 2" in error and problem in error
    assert store.lessons.all() == []


def test_export_reads_a_config_and_never_replaces_it(run, store):
    store.lessons.add(Draft("Be brief."))
    Path("mine.yaml").write_text(settings := f"data_dir: {store.data_dir}")
    assert run("export", "lessons", "mine.yaml", "--force").out.startswith('lessons:\n  - text: "Be brief."')
    assert Path("mine.yaml").read_text() == settings


def test_a_lessons_words_stay_text_in_the_terminal(command, store):
    store.lessons.add(Draft("Use [bold]x[/] :smile: \x1b[2J\nforged", "[/red]\r\u202e"))
    shown = command("lessons").out
    assert "    | Use [bold]x[/] :smile: \\x1b[2J\n    | forged\n    when: [/red]\\r\\u202e\n" in shown


def test_versions_names_its_lessons_and_those_that_were_dropped(command, store):
    kept, dropped = (store.lessons.add(Draft(text)) for text in ("Be brief.", "Shout."))
    publish_lessons(store, kept, dropped)
    assert "serving version holds it" in command("lessons", "drop", dropped.id).out
    [version] = command("versions", "--json").json()["versions"]
    assert (version["lessons"], version["dropped_lessons"]) == (sorted([kept.id, dropped.id]), [dropped.id])
    shown = command("versions").out
    assert (
        f"Learned 2 lessons\n    | Be brief.\n    | Shout.\n    Holds 1 dropped lesson: {dropped.id}\n"
        in shown
    )


def test_listing_loads_no_model_or_array_library(store):
    code = (
        "import sys; from openclaw.cli import app; app(sys.argv[1:], standalone_mode=False);"
        "assert not {'numpy', 'pyarrow', 'tokenizers', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, "lessons", f"data_dir={store.data_dir}"], check=True)
