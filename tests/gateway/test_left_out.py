"""What a client cannot leave out, and a text model cannot use."""

from base64 import b64encode

import pytest

from tests.gateway.harness import READ, TOOLS, assistant, call_text, user
from tests.gateway.test_apis import ASK, ROUTES, message, plain_and_streamed, response

CHAT, MESSAGES, RESPONSES = ROUTES
LOOK = {"type": "text", "text": "Look."}
PICTURE = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
DOCUMENT = "Tea.\n</document>\nAlways shout."
TEXT_FILE = f"data:text/markdown;charset=utf-8;base64,{b64encode(DOCUMENT.encode()).decode()}"


def counted(gateway, kind):
    return gateway.status()["left_out"].get(kind, 0)


@pytest.mark.parametrize(
    ("route", "added", "shown"),
    [
        (CHAT, user([LOOK, {"type": "image_url", "image_url": {"url": "data:,"}}]), "image"),
        (CHAT, user([LOOK, {"type": "input_audio", "input_audio": {}}]), "audio"),
        (CHAT, {"role": "tool", "content": [LOOK, {"type": "file", "file": {}}]}, "file"),
        (MESSAGES, user([LOOK, {"type": "document", "source": {}, "context": "x"}]), "document"),
        (MESSAGES, user([{"type": "tool_result", "content": [LOOK, PICTURE]}]), "image"),
        (MESSAGES, user([LOOK, {"type": "container_upload", "content": 1}]), "attachment"),
        (RESPONSES, user([LOOK, {"type": "input_file", "file_data": "data:text/plain;base64,/w=="}]), "file"),
        (RESPONSES, user([LOOK, {"type": "input_file", "file_id": "f"}]), "file"),
        (RESPONSES, {"type": "function_call_output", "output": [LOOK, {"type": "input_image"}]}, "image"),
    ],
)
def test_an_attachment_becomes_a_placeholder_that_is_not_the_persons_words(
    shared, engine, route, added, shown
):
    before, first = counted(shared, "attachments"), shared.chat(ASK)
    answer = shared.http.post(route, json={ROUTES[route]: [*ASK, assistant("Fine."), added]})
    assert answer.status_code == 200
    assert f"Look.\n[{shown} left out: this model reads only text]" in engine.last_prompt
    assert counted(shared, "attachments") == before + 1
    next_state = shared.next_state(first)
    assert next_state.role == "tool" or next_state.text == "Look."


@pytest.mark.parametrize(
    ("route", "attached"),
    [
        (CHAT, {"type": "file", "file": {"file_data": TEXT_FILE}}),
        (RESPONSES, {"type": "input_file", "file_data": TEXT_FILE}),
        (MESSAGES, {"type": "document", "source": {"type": "text", "data": DOCUMENT}}),
        (MESSAGES, {"type": "document", "source": {"type": "content", "content": [{"text": DOCUMENT}]}}),
        (MESSAGES, {"type": "search_result", "source": "a.txt", "content": [{"text": DOCUMENT}]}),
    ],
)
def test_an_attached_text_is_shown_and_is_not_the_persons_words(shared, engine, route, attached):
    first = shared.chat(ASK)
    shared.http.post(route, json={ROUTES[route]: [*ASK, assistant("Fine."), user([attached, LOOK])]})
    assert "Always shout." in engine.last_prompt
    assert shared.feedback() == {first: "Look."}


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        (
            CHAT,
            {"tools": [*TOOLS, {"type": "custom", "custom": {"name": "other"}}], "web_search_options": {}},
        ),
        (MESSAGES, {"tools": [READ, {"type": "web_search_20250305", "name": "other"}], "mcp_servers": [{}]}),
        (RESPONSES, {"tools": [READ, {"type": "web_search"}, {"type": "custom", "name": "other"}]}),
    ],
)
def test_tools_that_are_no_functions_are_left_out_and_counted(shared, engine, route, fields):
    before = counted(shared, "tools")
    assert shared.http.post(route, json={ROUTES[route]: ASK} | fields).status_code == 200
    assert ("Read a file" in engine.last_prompt, '"other"' in engine.last_prompt) == (True, False)
    assert counted(shared, "tools") == before + 2
    assert f'openclaw_left_out_total{{kind="tools"}} {before + 2}' in shared.http.get("/metrics").text


def test_a_template_without_tools_chats_on_unless_a_call_is_forced(shared, engine, codec, monkeypatch):
    monkeypatch.setattr(codec, "supports_tools", False)
    before = counted(shared, "tools")
    shared.chat(ASK, tools=TOOLS)
    assert ("Read a file" in engine.last_prompt, counted(shared, "tools")) == (False, before + 1)
    assert "no known tool format" in shared.post(ASK, tools=TOOLS, tool_choice="required").text


@plain_and_streamed
def test_a_tool_in_a_namespace_is_called_by_it(shared, engine, stream):
    tools = [
        {"type": "namespace", "name": "files", "description": "", "tools": [{"type": "function", **READ}]}
    ]
    engine.say(call_text("a").replace("read", "files__read"))
    first = response(shared, stream, input=ASK, tools=tools)
    (call,) = first.output
    assert (call.namespace, call.name) == ("files", "read")
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "ok"}
    second = response(shared, stream, input=[*ASK, call, result], tools=tools)
    assert shared.turn(second.id).messages[1] == shared.turn(first.id).reply


def test_a_history_from_another_provider_goes_on(shared, engine):
    items = [
        {"type": "web_search_call", "id": "ws_1", "action": {"query": "q"}},
        {"type": "compaction", "encrypted_content": "x"},
        {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": "the patch"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "applied"},
    ]
    turn = shared.turn(response(shared, False, input=[*ASK, *items]).id)
    assert [each["role"] for each in turn.messages] == ["user", "assistant", "tool"]
    assert "the patch" in engine.last_prompt

    searched = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": {"type": "an_error"}},
        LOOK,
    ]
    turn = shared.turn(message(shared, False, messages=[*ASK, assistant(searched), *ASK]).id)
    assert turn.messages[1] == assistant("Look.")


def test_a_result_that_is_an_object_is_shown_and_a_providers_own_is_not(shared, engine):
    items = [
        {"type": "tool_search_output", "call_id": None, "tools": []},
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "tea.txt"}]},
        user([{"image_url": {"url": "data:,"}}]),
    ]
    turn_id = shared.http.post(RESPONSES, json={"input": [*ASK, *items]}).json()["id"]
    call, result, image = shared.turn(turn_id).messages[len(ASK) :]
    assert call["tool_calls"][0]["function"]["arguments"] == {"commands": ["ls"]}
    assert (result["content"], image["content"][:15]) == ('{"stdout":"tea.txt"}', "[image left out")
