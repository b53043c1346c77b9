"""`previous_response_id` and `item_reference`, in the Responses API."""

from functools import partial

import openai
import pytest

from openclaw.gateway import recall
from openclaw.records import NextState
from tests.gateway.harness import assistant, running, system, user
from tests.gateway.test_apis import ASK, RESPONSES_TOOLS, RICH, plain_and_streamed, response

SIDE = {"extra_headers": {"X-Turn-Type": "side"}}


def references(answer):
    return [{"type": "item_reference", "id": item.id} for item in answer.output]


def assert_not_found(gateway, answer):
    with pytest.raises(openai.BadRequestError, match=r"Previous response .* not found"):
        response(gateway, False, input="More", previous_response_id=answer.id)
    with pytest.raises(openai.BadRequestError, match=r"item_reference .* not found"):
        response(gateway, False, input=[*references(answer), user("More")])


@plain_and_streamed
def test_references_stand_for_reasoning_text_and_each_call(shared, engine, stream):
    engine.say(f"{RICH}\nDone.")
    first = response(shared, stream, input=ASK, tools=RESPONSES_TOOLS)
    calls = [item for item in first.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "ok"} for call in calls]
    second = response(shared, stream, input=[*ASK, *references(first), *results], tools=RESPONSES_TOOLS)
    assert shared.turn(second.id).messages[1] == shared.turn(first.id).reply
    assert shared.next_state(first.id) == NextState("tool", "ok\n\nok")


def test_a_response_inherits_the_input_and_not_the_instructions(shared):
    first = response(shared, False, instructions="Old.", input=[system("Kept."), user("One")])
    second = response(shared, False, input="Two", previous_response_id=first.id)
    third = response(shared, False, instructions="New.", input="Three", previous_response_id=second.id)
    said = [user("One"), assistant("Fine."), user("Two"), assistant("Fine."), user("Three")]
    assert shared.turn(third.id).messages == [system("New."), system("Kept."), *said]


@pytest.mark.parametrize("key", [None, "one for the app"])
def test_an_id_tells_twin_chats_apart(shared, key):
    ask = partial(response, shared, False, prompt_cache_key=key)
    twins = [ask(input=ASK) for _ in range(3)]
    ask(input="Wrong.", previous_response_id=twins[0].id)
    ask(input=[*ASK, {"id": twins[1].output[0].id}, user("Right.")])
    assert shared.feedback() == {twins[0].id: "Wrong.", twins[1].id: "Right."}


def test_a_sealed_turn_outlasts_a_restart_and_a_side_turn_does_not(configure, engine):
    with running(configure(), engine) as gateway:
        main = response(gateway, False, input="Main", extra_headers={"X-Session-Done": "1"})
        side = response(gateway, False, input="Aside", **SIDE)
        response(gateway, False, input="More", previous_response_id=side.id, **SIDE)
        assert "Aside" in engine.last_prompt
        gateway.sealed(main.id)
    with running(configure(), engine) as gateway:
        response(gateway, False, input="Wrong.", previous_response_id=main.id)
        assert "Main" in engine.last_prompt
        assert gateway.feedback() == {main.id: "Wrong."}
        assert_not_found(gateway, side)


def test_what_was_forgotten_cannot_be_recalled_even_through_a_side_turn(gateway):
    main = response(gateway, False, input="Private", extra_headers={"X-Session-Id": "s"})
    side = response(gateway, False, input="Title?", previous_response_id=main.id, **SIDE)
    gateway.http.delete("/api/sessions/s").raise_for_status()
    assert_not_found(gateway, main)
    assert_not_found(gateway, side)


def test_side_turns_are_held_only_if_asked_and_within_a_bound(shared, monkeypatch):
    assert_not_found(shared, response(shared, False, input="Aside", store=False, **SIDE))
    monkeypatch.setattr(recall, "MAX_HELD_BYTES", 1000)
    older, newer = (response(shared, False, input="word " * 120, **SIDE) for _ in range(2))
    assert response(shared, False, input=[*references(newer), user("More")], store=False, **SIDE).output
    assert_not_found(shared, older)
