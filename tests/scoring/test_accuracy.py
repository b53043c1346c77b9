import csv
import io
import json

import pytest

from openclaw.errors import UserError
from openclaw.records import NextState
from openclaw.scoring.accuracy import read_cases
from openclaw.scoring.judges.base import Case

HEADER = ["request", "reply", "next_role", "next_state", "label"]
ROWS = [
    ["Un café; s'il vous plaît", 'He said "no",\nthen left.', "user", "Très bien", 1],
    ["Read a.txt", 'read({"path":"a.txt"})', "tool", "ENOENT", -1],
]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(fields, ensure_ascii=False) + "\n" for fields in OBJECTS)


def table(header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *ROWS])
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "cases.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cases(path)

    return read


FORMS = {
    "json lines": JSON_LINES,
    "blank lines and crlf": "\r\n" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "json with bom": JSON_LINES.encode("utf-8-sig"),
    "json in utf-16": JSON_LINES.encode("utf-16"),
    "json array": json.dumps(OBJECTS, indent=2),
    "csv": table(),
    "csv with bom": table().encode("utf-8-sig"),
    "windows-1252": table().encode("cp1252"),
    "semicolons": "sep=;\r\n" + table(delimiter=";"),
    "unicode text": table(delimiter="\t").encode("utf-16"),
    "utf-16 without bom": table().encode("utf-16-be"),
    "old mac": table(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "title and blank rows": 'My "best cases,,,,\n,,,,\n' + table() + ",,,,\n\n",
    "other names": table(["request", "reply", "Role", "next_state", "score"]),
    "messages": json.dumps(
        [
            {"request": q, "reply": a, "next_state": {"role": role, "content": said}, "label": label}
            for q, a, role, said, label in ROWS
        ]
    ),
    "header case": table([" Request", "REPLY", "Next Role", "nextState", "Label ", "Notes"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cases(read, form):
    expected = [(Case(row[0], row[1], NextState(row[2], row[3])), row[4]) for row in ROWS]
    assert [(labelled.case, labelled.label) for labelled in read(FORMS[form])] == expected


@pytest.mark.parametrize(
    ("said", "encoding"),
    [
        ("Za długo", "cp1250"),
        ("Слишком длинно", "cp1251"),
        ("“That’s wrong” – it costs £5", "cp1252"),
        ("Zu groß", "cp1252"),
        ("不对，请重写", "gbk"),
        ("Za długo 👎", "utf-16-le"),
        ("x" * 300_000 + " długo", "utf-8"),
    ],
    ids=lambda value: value[:12],
)
def test_the_encoding_is_told_from_the_content(read, said, encoding):
    (labelled,) = read(f"request,reply,next_state\nHow do I boil an egg?,Boil it.,{said}\n".encode(encoding))
    assert labelled.case.next_state.text == said


def test_labels_as_people_write_them(read):
    labels = {"+1": 1, "1.0": 1, "'+1": 1, "−1": -1, " -1,00 ": -1, "(1)": -1, "0": 0, "": None}
    cases = read("request;reply;next_state;label\n" + "".join(f"a;b;c;{label}\n" for label in labels))
    assert [labelled.label for labelled in cases] == list(labels.values())


def test_a_case_knows_the_line_on_which_it_starts(read):
    assert [labelled.line for labelled in read("Title\n" + table())] == [3, 5]
    assert [labelled.line for labelled in read("\n" + JSON_LINES)] == [2, 3]


def test_only_a_line_feed_ends_a_json_line(read):
    (labelled,) = read(
        '{"request": "a\u2028b", "reply": "", "next_role": "Tool", "next_state": {"ok": true}}'
    )
    assert labelled.case == Case("a\u2028b", "", NextState("tool", '{"ok": true}'))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no cases"),
        (",".join(HEADER), "holds no cases"),
        ("question,answer\na,b\n", "line 1: expected JSON Lines, or a header"),
        (JSON_LINES + '{"request": \n', "line 3: this is not JSON"),
        (JSON_LINES + "7\n", "line 3: expected a JSON object"),
        (JSON_LINES + '{"request": "a", "reply": "b"}', "line 3: no next_state"),
        (JSON_LINES.replace("-1", "true"), "line 2: the label is True"),
        (table() + "a,b,user,c,0.5\n", "line 5: the label is '0.5'"),
        (table() + "Total,,,,0\n", "line 5: reply and next_state are both empty"),
        (table() + "a,b,robot,c,1\n", "line 5: next_role is 'robot'"),
        (table() + "a,b,user,Thanks, great,1\n", "line 5: more values than columns"),
        (table() + 'a,"b,user,c,1\n', "line 5: a quote is out of place"),
        (table(["Request", *HEADER]), "line 2: request is given twice"),
        (table(["request", "reply", "next_roll", "next_state", "label"]), "nextroll meant as next_role"),
        (table(["request", "reply", "Speaker role", "next_state", "label"]), "meant as next_role"),
        (table(["request", "reply", "from", "next_state", "label"]), "line 4: from is 'tool'"),
        (table([*HEADER[:4], "lable"]), "lable meant as label"),
        (JSON_LINES.replace("label", "gold_labels"), "line 1: is goldlabels meant as label"),
        (JSON_LINES.encode() + "é".encode()[:1], "cut short"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv"):
        read_cases(tmp_path / "absent.csv")
