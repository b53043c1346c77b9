"""`import`, from an export to the list of lessons, with the real classifier."""

import time
from itertools import count

import pytest

from openclaw.history import drawing, suggesting
from openclaw.lessons.book import LessonBook
from openclaw.records import Draft, LessonState
from openclaw.store import lessons as limits
from openclaw.store.people import People
from openclaw.store.upkeep import age_out
from tests.history import logs
from tests.lessons.test_book import DRAFTING, UNSURE, Chats
from tests.support.turns import add_judged, make_turn

CELSIUS = "Always give temperatures in Celsius."
FAHRENHEIT = "Always give temperatures in Fahrenheit."
EMOJIS = "Never use emojis."
DOG = "By the way, my dog is called Biscuit."
REPLY = "It is mild, with a quokka-grey sky."


def chat(name, words, day=0, request="What is the weather like?"):
    return logs.chatgpt(name, request, REPLY, words, "Noted.", day=day)


@pytest.fixture
def command(run, store):
    def command(*arguments):
        result = run(*arguments, f"data_dir={store.data_dir}", "--json")
        assert result.code == 0, result.err
        return result.json()

    return command


@pytest.fixture
def bring(command, tmp_path):
    names = count()

    def bring(*conversations, more=()):
        return command("import", logs.write_json(tmp_path / f"{next(names)}.json", conversations), *more)

    return bring


def found(document):
    return [
        (each["text"], each["state"], each["source"]["imported"]["times"]) for each in document["lessons"]
    ]


def skipped(report):
    return {each["reason"]: each["count"] for each in report["skipped"]}


def states(store):
    return {lesson.text: lesson.state for lesson in store.lessons.all()}


def stored_bytes(store):
    return b"".join(path.read_bytes() for path in store.data_dir.rglob("*") if path.is_file())


def test_repeated_wishes_are_suggested_most_repeated_first_and_nothing_acts(bring, command, store, run):
    report = bring(
        chat("a", CELSIUS, 1),
        *(chat(f"e{day}", words, day) for day, words in enumerate([EMOJIS, "Stop using emojis.", EMOJIS])),
        chat("b", f"No. {CELSIUS}", 5),
        *(chat(name, "Now translate it into French.") for name in "xyz"),
        chat("once", UNSURE, request=DRAFTING),
        chat("end", "Answer in Italian until Friday."),
    )
    assert found(report) == [(EMOJIS, "suggested", 3), (CELSIUS, "suggested", 2)]
    assert skipped(report) == {"passing": 1, "unsure": 1}
    assert (report["conversations"], report["messages"], report["suggested"]) == (10, 20, 2)
    assert report["lessons"][1]["source"]["imported"]["evidence"][0] == {
        "words": f"No. {CELSIUS}",
        "format": "chatgpt",
        "session_id": "import:chatgpt:b",
        "title": "About b",
        "said_at": logs.seconds(5, 2.25),
    }
    assert command("lessons")["lessons"] == report["lessons"]
    listed = run("lessons", f"data_dir={store.data_dir}").out
    assert "Said 2 times in 2 imported chats" in listed and "import:chatgpt:b (About b)" in listed

    assert (store.lessons.in_force(), store.turns.counts().captured) == ([], 0)
    assert b"quokka" not in stored_bytes(store) and b"translate it" not in stored_bytes(store)
    accepted = command("lessons", "accept", report["lessons"][0]["id"])
    assert (accepted["state"], store.lessons.evidence(accepted["id"])) == ("noted", [])


def test_a_second_import_adds_only_what_is_new_whatever_its_format(bring, command, store, tmp_path):
    first = [chat("a", CELSIUS), chat("b", CELSIUS), chat("once", UNSURE, request=DRAFTING)]
    before = bring(*first)
    again = bring(*first)
    assert (again["lessons"], again["new_messages"], again["suggested"]) == (before["lessons"], 0, 0)

    grown = logs.chatgpt("a", "What is the weather like?", REPLY, CELSIUS, "Noted.", CELSIUS)
    branched = chat("b", CELSIUS) | {"id": "a branch of b"}
    assert found(bring(grown, branched, *first[1:])) == [(CELSIUS, "suggested", 3)]
    elsewhere = logs.write_lines(tmp_path / "s.jsonl", logs.claude_code("s", DRAFTING, "Dear all", UNSURE))
    assert found(command("import", elsewhere)) == [(CELSIUS, "suggested", 3), (UNSURE, "suggested", 2)]


def test_the_later_of_two_opposites_wins_by_its_date_and_a_retraction_counts(bring):
    report = bring(
        chat("new", FAHRENHEIT, 9),
        chat("gone", "Forget my dog's name.", 8),
        chat("dog", DOG, 1),
        *(chat(name, CELSIUS, 1) for name in "abc"),
    )
    assert (found(report), skipped(report)) == ([(FAHRENHEIT, "suggested", 1)], {"outdated": 2})


def test_a_newer_export_marks_an_earlier_suggestion_as_outdated_and_drops_nothing(bring, command, store):
    bring(chat("old", CELSIUS, 1))
    [newer] = bring(chat("new", FAHRENHEIT, 2))["lessons"]
    assert states(store) == {CELSIUS: "suggested", FAHRENHEIT: "suggested"}
    assert "said the opposite" in command("lessons")["lessons"][0]["why"]
    command("lessons", "accept", newer["id"])
    assert states(store) == {CELSIUS: "dropped", FAHRENHEIT: "noted"}


def test_what_the_person_decided_here_stands(bring, store, embedder):
    book = LessonBook(store, embedder)
    book.teach(FAHRENHEIT), book.teach("my dog is called Biscuit.")
    store.lessons.drop(book.teach("Stop using emojis.").id)
    Chats(store, embedder).follow_up("here", UNSURE, DRAFTING)
    before = states(store)
    said = [CELSIUS, EMOJIS, UNSURE, "Forget my dog's name."]
    report = bring(*(chat(f"{at}{name}", words) for at, words in enumerate(said) for name in "ab"))
    assert states(store) == before
    assert (found(report), skipped(report)) == ([(UNSURE, "suggested", 2)], {"outdated": 1, "dropped": 1})

    bring(chat("later", CELSIUS, day=(time.time() - logs.START) // 86400 + 2))
    assert states(store) == before | {CELSIUS: "suggested"}


def test_a_dropped_suggestion_does_not_come_back(bring, command, store):
    command("lessons", "drop", bring(chat("a", EMOJIS))["lessons"][0]["id"])
    report = bring(chat("a", EMOJIS), chat("b", "Stop using emojis.", 3))
    assert (report["lessons"], skipped(report), states(store)) == ([], {"dropped": 1}, {EMOJIS: "dropped"})


def test_imported_evidence_does_not_confirm_an_unsure_wish_in_a_chat(bring, command, store, embedder):
    bring(chat("a", UNSURE), chat("b", UNSURE))
    Chats(store, embedder).follow_up("here", UNSURE, DRAFTING)
    assert states(store) == {UNSURE: "suggested"}
    command("forget", "--session", "here")
    assert found(command("lessons")) == [(UNSURE, "suggested", 2)]


def test_an_import_does_not_keep_the_lesson_of_a_forgotten_chat(bring, command, store, embedder):
    Chats(store, embedder).follow_up("here", CELSIUS)
    assert found(bring(chat("a", CELSIUS))) == [(CELSIUS, "noted", 1)]
    command("forget", "--session", "here")
    assert states(store) == {}


def test_an_imported_lesson_outlasts_the_chats_that_repeat_it_only_if_it_was_accepted(
    bring, command, store, embedder
):
    ids = {each["text"]: each["id"] for each in bring(chat("a", CELSIUS), chat("b", EMOJIS))["lessons"]}
    command("lessons", "accept", ids[EMOJIS])
    chats, said = Chats(store, embedder), {"one": CELSIUS, "two": f"No. {CELSIUS}", "three": EMOJIS}
    for session, words in said.items():
        chats.follow_up(session, words, f"What is {session} plus {session}?")
    for session in said:
        assert states(store)[CELSIUS] == ("suggested" if session == "three" else "noted")
        command("forget", "--session", session)
    assert states(store) == {CELSIUS: "suggested", EMOJIS: "noted"}


def test_a_secret_is_kept_neither_as_a_lesson_nor_as_evidence(bring, store):
    key = "ghp_" + "a1B2c3D4e5F6" * 3
    titled = chat("t", CELSIUS) | {"title": f"Using {key}"}
    report = bring(
        chat("a", f"{EMOJIS} My token is {key}"), logs.chatgpt("b", instructions=f"My key is {key}"), titled
    )
    assert (found(report), skipped(report)) == ([(CELSIUS, "suggested", 1)], {"secret": 2})
    assert key.encode() not in stored_bytes(store)


def test_the_latest_custom_instructions_count_once_and_as_of_their_last_use(bring):
    wrapped = logs.chatgpt("new", "Hello", day=9, instructions="unread")
    wrapped["mapping"]["profile"]["message"] |= {
        "metadata": {},
        "content": {
            "content_type": "user_editable_context",
            "user_instructions": "The user provided the additional info:\n```Follow the instructions below "
            f"naturally, without repeating!\n\nStyle:\n- {CELSIUS}\n- Be brief.\n- Rhyme until Friday.```",
        },
    }
    old = [logs.chatgpt(name, "Hello", day=1, instructions=f"{EMOJIS} {CELSIUS}") for name in "ab"]
    report = bring(wrapped, *old, chat("f", FAHRENHEIT, 5))
    assert sorted(found(report)) == [(CELSIUS, "suggested", 1), ("Be brief.", "suggested", 1)]
    assert skipped(report) == {"old_instructions": 1, "passing": 1, "outdated": 1}


def test_the_limits_keep_the_most_repeated_and_push_out_no_other_suggestion(bring, store, monkeypatch):
    export = [chat("a", CELSIUS), chat("b", EMOJIS), chat("c", EMOJIS), chat("d", DOG)]
    monkeypatch.setattr(suggesting, "MOST_OFFERED", 1)
    for _ in range(2):
        report = bring(*export)
        assert (found(report), skipped(report)) == ([(EMOJIS, "suggested", 2)], {"no_room": 2})
    monkeypatch.setattr(suggesting, "MOST_OFFERED", 50)
    for module in (limits, suggesting):
        monkeypatch.setattr(module, "MOST_SUGGESTED", 3)
    store.lessons.add(Draft("Sign off with a haiku.", state=LessonState.SUGGESTED))
    bring(*export)
    assert list(states(store)) == [EMOJIS, "Sign off with a haiku.", CELSIUS]


def test_an_interrupted_import_goes_on_where_it_was(run, bring, store, tmp_path, monkeypatch):
    export = [chat(name, CELSIUS) for name in "abc"]
    answers = iter([False, True])

    def may_teach(words):
        if (answer := next(answers, None)) is None:
            raise KeyboardInterrupt
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(drawing, "_MESSAGES_AT_ONCE", 2)
        patch.setattr(drawing, "may_teach", may_teach)
        stopped = run(
            "import", logs.write_json(tmp_path / "c.json", export), f"data_dir={store.data_dir}", "--json"
        )
    assert (stopped.code, "interrupted" in stopped.json()["error"], states(store)) == (130, True, {})
    report = bring(*export)
    assert (found(report), report["new_messages"]) == ([(CELSIUS, "suggested", 3)], 4)


def test_a_lesson_that_is_dropped_while_an_import_compares_stays_dropped(bring, store, monkeypatch):
    [lesson] = bring(chat("a", EMOJIS))["lessons"]
    match = suggesting.Suggester._match
    monkeypatch.setattr(
        suggesting.Suggester, "_match", lambda *all_: (match(*all_), store.lessons.drop(lesson["id"]))
    )
    assert skipped(bring(chat("b", EMOJIS))) == {"dropped": 1}


def test_forgetting_erases_the_words_and_their_lessons_and_they_stay_erased(bring, command, store):
    export = [
        chat("dog", DOG, 9),
        chat("a", CELSIUS, 1),
        chat("b", CELSIUS, 9),
        chat("u", UNSURE, 9, DRAFTING),
    ]
    bring(*export)
    command("forget", "--session", "import:chatgpt:dog")
    assert b"Biscuit" not in stored_bytes(store)
    command("forget", "--before", logs.iso(5)[:10])
    assert found(bring(*export)) == found(command("lessons")) == [(CELSIUS, "suggested", 1)]

    assert command("forget", "--imported")["sessions"] == 2
    assert states(store) == {}
    assert not any(words in stored_bytes(store) for words in (b"Celsius", b"bullet points", b"About b"))
    assert bring(*export)["suggested"] == 2


def test_forgetting_does_not_call_what_was_imported_turns(bring, run, store):
    def forgot(*what):
        return " ".join(run("forget", *what, f"data_dir={store.data_dir}").out.split())

    bring(chat("a", CELSIUS, 1))
    add_judged(store, make_turn(created_at=1.0))
    assert "Forgot 1 turn in 1 session, and 1 excerpt of 1 imported chat." in forgot("--before", "now")
    bring(chat("b", EMOJIS))
    said = forgot("--imported")
    assert "Forgot 1 excerpt of 1 imported chat." in said
    assert "'import:chatgpt:b': 1 excerpt" in said
    assert "Forgot nothing" in forgot("--imported")


def test_retention_erases_the_evidence_and_keeps_the_lesson(bring, command, store):
    bring(chat("a", CELSIUS))
    assert not age_out(store, time.time() - 60)
    assert age_out(store, time.time() + 60)
    [lesson] = command("lessons")["lessons"]
    assert (lesson["text"], lesson["source"]) == (CELSIUS, {"taught": False, "turns": []})


def test_it_imports_for_one_person_only(bring, store):
    people = People(store)
    people.add("guest")
    bring(chat("a", CELSIUS), more=["--person", "guest"])
    assert (states(store), states(people.store("guest"))) == ({}, {CELSIUS: "suggested"})


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["notes.txt"], "holds no chat log"),
        (["gone.zip"], "does not exist"),
        (["a.json", "b.json"], "folder"),
    ],
)
def test_a_refusal_creates_nothing(run, tmp_path, arguments, problem):
    (tmp_path / "notes.txt").write_text(CELSIUS)
    result = run("import", *arguments, "data_dir=new", "--json")
    assert (result.code, problem in result.json()["error"], (tmp_path / "new").exists()) == (1, True, False)
