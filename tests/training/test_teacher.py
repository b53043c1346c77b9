import copy

import pytest

from openclaw.config.train import TeacherConfig
from openclaw.training.teacher import hinted_prompt
from tests.support.turns import make_turn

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
