import copy

import pytest

from openclaw.config.train import TeacherConfig
from openclaw.records import JudgedTurn, NextState, Source, Verdict
from openclaw.training.batch import hinted_prompt, is_stale
from tests.support.turns import make_turn

HINT = ("No lists.",)
MESSAGES = [
    {"role": "system", "content": "You are a cook."},
    {"role": "user", "content": "How do I boil an egg?"},
    {"role": "assistant", "content": "Let me look."},
    {"role": "user", "content": "Context that the client added."},
]


@pytest.mark.parametrize(
    ("place", "prompt_tokens", "in_system"),
    [("request", 30, False), ("system", 3000, True), ("auto", 30, True), ("auto", 3000, False)],
)
def test_the_hint_follows_the_system_prompt_or_the_persons_own_message(
    codec, place, prompt_tokens, in_system
):
    turn = make_turn(messages=copy.deepcopy(MESSAGES), request_index=1, prompt_ids=[1] * prompt_tokens)
    prompt = codec.decode(hinted_prompt(codec, turn, "No lists.", TeacherConfig(hint_in=place)))
    shown = prompt.split("<|end_of_text|>")[:4]
    assert all(message["content"] in text for message, text in zip(MESSAGES, shown, strict=True))
    assert [text.endswith("No lists.") for text in shown] == [in_system, not in_system, False, False]
    assert turn.messages == MESSAGES


def test_a_turn_with_no_user_message_still_gets_its_hint(codec):
    turn = make_turn(messages=MESSAGES[:1], request_index=None)
    assert "No lists." in codec.decode(
        hinted_prompt(codec, turn, "No lists.", TeacherConfig(hint_in="request"))
    )


def test_a_secret_in_a_hint_does_not_reach_the_teacher(codec):
    hint = "Wrong, the password is Tr0ub4dor-x9"
    prompt = codec.decode(hinted_prompt(codec, make_turn(messages=MESSAGES), hint, TeacherConfig()))
    assert "the password is [redacted]" in prompt and "Tr0ub4dor" not in prompt


@pytest.mark.parametrize(
    ("role", "verdict", "stale"),
    [
        ("user", Verdict(-1, hints=HINT), False),
        ("user", Verdict(0, hints=HINT), False),
        (None, Verdict(-1, hints=HINT, source=Source.FEEDBACK), False),
        ("tool", Verdict(+1, source=Source.FEEDBACK), False),
        ("tool", Verdict(-1, hints=HINT), True),
        ("user", Verdict(+1), True),
    ],
)
def test_what_a_person_rated_or_corrected_is_never_stale(role, verdict, stale):
    judged = JudgedTurn(make_turn(), role and NextState(role, "No lists."), verdict)
    assert is_stale(judged, 33, limit=32) == stale
    assert not is_stale(judged, 32, limit=32)
