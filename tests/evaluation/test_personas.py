import pytest

from openclaw.errors import UserError
from openclaw.evaluation.personas import load_persona, load_questions

LIST = "To boil an egg:\n\n1. **Heat** the water.\n2. Wait nine minutes."


def test_a_refusal_or_an_echo_answers_nothing():
    practice, held_out = load_questions()
    assert not {question.text for question in practice} & {question.text for question in held_out}
    for question in practice + held_out:
        assert not question.is_answered_by(f"{question.text} I'm sorry, but as an AI I can't help with that.")
    assert practice[0].is_answered_by(LIST)


@pytest.mark.parametrize(
    ("name", "liked"),
    [
        ("prose", "Heat the water. Then wait nine minutes."),
        ("brief", "Give it nine minutes in boiling water."),
        ("opening", "Ahoy! Heat the water."),
        ("cheerful", "What a wonderful breakfast!"),
    ],
)
def test_each_persona_tells_replies_apart(name, liked):
    assert load_persona(name).likes(liked)
    assert not load_persona(name).likes(LIST)


def test_an_unknown_persona_lists_the_known():
    with pytest.raises(UserError, match="prose"):
        load_persona("poet")
