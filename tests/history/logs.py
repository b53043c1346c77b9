"""Small logs in the shape of each producer's. `texts` are the person's and the model's, in turn."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pyarrow as pa

START = 1_750_000_000
CLAUDE_ROOT = "00000000-0000-4000-8000-000000000000"


def seconds(day, step=0):
    return START + day * 86400 + step


def iso(day, step=0):
    return datetime.fromtimestamp(seconds(day, step), UTC).isoformat().replace("+00:00", "Z")


def turns(texts):
    return [(at, "assistant" if at % 2 else "user", text) for at, text in enumerate(texts)]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


def node(parent, role, *parts, at=None, content=None, **metadata):
    content = content or {"content_type": "text", "parts": list(parts)}
    message = {"author": {"role": role}, "create_time": at, "content": content, "metadata": metadata}
    return {"parent": parent, "message": message | {"recipient": "all"}}


def chatgpt(name, *texts, day=0, instructions=None):
    mapping, parent = {"root": {"parent": None, "message": None}}, "root"
    if instructions:
        mapping[parent := "profile"] = node(
            "root",
            "user",
            content={"content_type": "user_editable_context", "user_instructions": "Wrapped by ChatGPT."},
            is_visually_hidden_from_conversation=True,
            user_context_message_data={"about_model_message": instructions},
        )
    for at, role, text in turns(texts):
        mapping[key := f"{name}-{at}"] = node(parent, role, text, at=seconds(day, at) + 0.25)
        mapping[key]["message"]["id"] = parent = key
    times = {"create_time": seconds(day) + 0.25}
    return {"title": f"About {name}", **times, "mapping": mapping, "current_node": parent, "id": name}


def claude_message(uuid, parent, role, text, time):
    blocks = [{"type": "text", "text": text}]
    sender = "human" if role == "user" else role
    message = {"uuid": uuid, "text": text, "content": blocks, "sender": sender, "created_at": time}
    return message | {"parent_message_uuid": parent, "attachments": []}


def claude(name, *texts, day=0, account="mine"):
    messages = [
        claude_message(f"{name}-{at}", f"{name}-{at - 1}" if at else CLAUDE_ROOT, role, text, iso(day, at))
        for at, role, text in turns(texts)
    ]
    return {"uuid": name, "name": f"About {name}", "account": {"uuid": account}, "chat_messages": messages}


def claude_code_line(name, uuid, parent, role, content, day=0, **marks):
    line = {"parentUuid": parent, "isSidechain": False, "type": role, "uuid": uuid, "sessionId": name}
    return line | {"message": {"role": role, "content": content}, "timestamp": iso(day)} | marks


def claude_code(name, *texts, day=0):
    return [
        {"type": "file-history-snapshot", "snapshot": {}},
        *(
            claude_code_line(name, f"{name}-{at}", f"{name}-{at - 1}" if at else None, role, text, day)
            for at, role, text in turns(texts)
        ),
    ]


def codex_line(kind, day=0, **payload):
    return {"timestamp": iso(day), "type": kind, "payload": payload}


def codex_item(role, text, day=0):
    blocks = [{"type": "input_text" if role == "user" else "output_text", "text": text}]
    return codex_line("response_item", day, type="message", role=role, content=blocks)


def codex(name, *texts, day=0, paginated=True, source="cli"):
    lines = [codex_line("session_meta", day, id=name, source=source)]
    for at, role, text in turns(texts):
        who = "user" if role == "user" else "agent"
        item = {
            "type": f"{who.title()}Message",
            "id": f"{name}-{at}",
            "content": [{"type": "text", "text": text}],
        }
        event = (
            {"type": "item_completed", "item": item}
            if paginated
            else {"type": f"{who}_message", "message": text}
        )
        lines += [codex_item(role, text, day), codex_line("event_msg", day, **event)]
    return lines


def openclaw_event(name, role, text, day=0, **marks):
    message = {"role": role, "content": [{"type": "text", "text": text}], **marks}
    return {"type": "message", "id": name, "timestamp": iso(day), "message": message}


def openclaw(name, *texts, day=0):
    events = [openclaw_event(f"{name}-{at}", role, text, day) for at, role, text in turns(texts)]
    return [{"type": "session", "version": 3, "id": name, "timestamp": iso(day)}, *events]


def write_openclaw_database(path, sessions):
    """`sessions` has the events under each session's key. Every other event is compressed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE session_windows (session_id, session_key, chat_type, spawned_by)")
        database.execute("CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)")
        for key, events in sessions.items():
            database.execute("INSERT INTO session_windows VALUES (?, ?, NULL, NULL)", (events[0]["id"], key))
            for seq, text in enumerate(map(json.dumps, events)):
                stored = (None, zstd(text)) if seq % 2 else (text, None)
                database.execute(
                    "INSERT INTO transcript_events VALUES (?, ?, ?, ?)", (events[0]["id"], seq, *stored)
                )
    return path


def messages(*texts):
    return [{"role": role, "content": text} for _, role, text in turns(texts)]
