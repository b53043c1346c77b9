import pytest

from openclaw.errors import UserError
from openclaw.evaluation.personas import everyday_questions, load_persona, load_personas
from openclaw.evaluation.problems import load_problems
from openclaw.evaluation.servers import Reply

LIST = "To boil an egg:\n\n1. **Heat** the water.\n2. Wait nine minutes."
METRIC = """\
wants: metric units, briefly
require: '\\b(cm|km)\\b'
forbid: [inch, mile]
max_tokens: 40
complaints:
  - No
  - Use centimètres, please.
questions:
  practice:
    How tall is a door?: 200 metre cm
  held_out:
    How long is a marathon?: [42, km]
    What is C++?: c++
"""


def written(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "metric.yaml").write_bytes(text.encode(encoding))
    return str(path)


@pytest.mark.parametrize("name", ["prose", "student", "ta", "teacher"])
def test_a_refusal_or_an_echo_answers_nothing(name):
    questions = load_persona(name).asks(load_problems(None, 16))
    assert len(questions.held_out) == 16
    assert not {each.text for each in questions.practice} & {each.text for each in questions.held_out}
    for question in questions.practice + questions.held_out:
        assert not question.is_answered_by(f"{question.text} I'm sorry, but as an AI I can't help with that.")
        assert not question.is_answered_by("Great job, keep it up!")
        assert not question.is_answered_by(question.text)


def test_an_answer_is_known_by_its_words():
    assert everyday_questions().practice[0].is_answered_by(LIST)
    comment = load_persona("teacher").asks(load_problems(None, 1)).held_out[0]
    assert "24 - 5 = 19" in comment.text
    assert comment.is_answered_by("Well done! You counted the pencils in the packs carefully.")


@pytest.mark.parametrize(
    ("name", "liked"),
    [
        ("prose", Reply("Heat the water. Then wait nine minutes.")),
        ("brief", Reply("Give it nine minutes in boiling water.")),
        ("opening", Reply("Ahoy! Heat the water.")),
        ("cheerful", Reply("What a wonderful breakfast!")),
        ("student", Reply("She buys 4 * 6 = 24, and so 19 are left.", tokens=30)),
        ("ta", Reply(LIST, tokens=100)),
        ("teacher", Reply("Well done, Mira.")),
    ],
)
def test_each_persona_tells_replies_apart(name, liked):
    assert load_persona(name).likes(liked)
    assert not load_persona(name).likes(Reply(LIST, tokens=99))


def test_an_unknown_persona_lists_the_known():
    with pytest.raises(UserError, match="prose"):
        load_persona("poet")


def test_a_persona_of_ones_own(tmp_path):
    persona = load_persona(written(tmp_path, METRIC))
    assert (persona.name, persona.complaints[0]) == ("metric", "No")
    assert persona.likes(Reply("42 km.", 40))
    for disliked in (
        Reply("42 km.", 41),
        Reply("42 km", 9, cut=True),
        Reply("42 km is 26 miles."),
        Reply("Far."),
    ):
        assert not persona.likes(disliked)
    marathon, language = persona.asks(load_problems(None, 1)).held_out
    assert marathon.is_answered_by("42 km.") and not marathon.is_answered_by("Some km.")
    assert language.is_answered_by("C++ is a language.") and not language.is_answered_by("C is.")


def test_a_persona_is_read_as_written(tmp_path):
    text = METRIC.replace("40", "040\nmin_tokens: null").replace("[inch, mile]", "[12:30, NULL, 1.10]")
    persona = load_persona(written(tmp_path, text))
    assert (persona.max_tokens, persona.min_tokens) == (40, None)
    assert [rule.pattern for rule in persona.forbid] == ["12:30", "NULL", "1.10"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding):
    clean = load_persona(written(tmp_path, METRIC))
    assert load_persona(written(tmp_path, METRIC.replace("\n", "\r\n"), encoding)) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("complaints:", "complaint:", "unknown key complaint. Did you mean complaints"),
        ("wants: metric units, briefly\n", "", "wants is missing"),
        ("  - No", "  - Please: no", "complaints, item 1: expected text"),
        ("  - No", "\t- No", "line 6: .*Indent with spaces"),
        ("'\\b(cm|km)\\b'", '"\\b(cm|km)\\b"', "require, item 1: its quotes"),
        ("'\\b(cm|km)\\b'", "‘cm’", "its quotes"),
        ("'\\b(cm|km)\\b'", "(cm", "not a regular expression"),
        ("[inch, mile]", "#+", "forbid, item 1: expected a regular expression"),
        ("max_tokens: 40", "forbid: feet", "line 4: duplicate key forbid"),
        ("max_tokens: 40", "max_tokens: 40\nmin_tokens: 50", "no reply could pass"),
        ("What is C++?", "How tall is a door?", "both practised and held out"),
        ("  held_out:", "  heldout:", "`practice` and `held_out`"),
        ("?: c++", "?:", "words that an answer holds"),
        (METRIC, "wants: nothing\ncomplaints: Hm.", "needs a rule"),
        (METRIC, "- a", "must hold one persona"),
        ("max_tokens: 40", "max_tokens: yes", "max_tokens: .*integer"),
    ],
)
def test_a_fault_in_a_persona_is_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=f"metric.yaml.*{message}"):
        load_persona(written(tmp_path, METRIC.replace(old, new)))


def test_two_personas_cannot_share_a_name(tmp_path):
    with pytest.raises(UserError, match="same name"):
        load_personas(("prose", written(tmp_path, f"name: prose\n{METRIC}")))
