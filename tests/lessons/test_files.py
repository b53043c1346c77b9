import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from openclaw.errors import UserError
from openclaw.lessons.files import as_yaml, read_lessons
from openclaw.records import Lesson

TWO = [("No lists, please.", None), ("Réponds en français.", "I ask about travel")]
YAML = "- No lists, please.\n- text: Réponds en français.\n  when: I ask about travel\n"
JSON = '"No lists, please.",\n{"text": "Réponds en français.", "when": "I ask about travel"}'
CSV = 'text,when\n"No lists, please.",\nRéponds en français.,I ask about travel\n'


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(each.text, each.when) for each in read_lessons(tmp_path / name)]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", YAML),
        ("a.txt", YAML),
        ("a.yml", f"# mine\nlessons:\n{YAML}"),
        ("a.yaml", YAML.replace("\n", "\r\n").encode("utf-16")),
        (
            "a.yaml",
            "text: No lists, please.\nwhen: ~\n---\ntext: Réponds en français.\nif: I ask about travel",
        ),
        ("a.yaml", "['No lists, please.', {text: Réponds en français., when: I ask about travel}]"),
        ("a.json", f"[{JSON}]"),
        ("a", f'{{"version": 1, "lessons": [{JSON}], "by": "me"}}'),
        ("a.jsonl", JSON.replace(",\n", "\n")),
        ("a.csv", CSV),
        ("a.csv", CSV.replace("No", "\x1b[32mNo\x1b[0m")),
        ("a.txt", CSV.encode("utf-8-sig")),
        (
            "a.csv",
            "Mine\nId;When;Lesson\n1;always;No lists, please.\n2;I ask about travel;Réponds en français.\n",
        ),
        ("a.md", "|Text|When|\n|--|--|\n|No lists, please.|-|\n|Réponds en français.|I ask about travel|\n"),
    ],
)
def test_every_format_gives_the_same_lessons(read, name, content):
    assert [(text.strip(), when) for text, when in read(name, content)] == TWO


@pytest.mark.parametrize(
    "text", ["no", "12:30", "1.10", "null", "Always: be brief", "Format: a: b", "End with #done", "Sign off:"]
)
@pytest.mark.parametrize(
    "form", ["- {}", "lessons:\n  - {}  # mine\n", "- text: {}\n  when:\n", "- |-\n  {}\n"]
)
def test_what_yaml_would_read_as_something_else_stays_text(read, form, text):
    assert read("a.yaml", form.format(text)) == [(text, None)]


def test_a_block_of_yaml_is_kept_whole(read):
    content = "- id: 1\n  text: |-\n    Write:\n    - Name: x #1\n  when: Topic: forms\n- Tone: dry\n"
    assert read("a.yaml", content) == [("Write:\n- Name: x #1", "Topic: forms"), ("Tone: dry", None)]


def test_plain_text_has_one_lesson_a_line(read):
    content = 'Be brief, please.\n\n"Hi" is enough.\n3.5 is my grade.\n[x] marks done.\n#tags are fine'
    assert read("a.txt", content) == [(line, None) for line in content.split("\n") if line]


def test_markdown_keeps_what_its_headings_say_of_the_lessons(read):
    content = """---
title: Mine
---
# My lessons
<!-- old -->
1. Be brief, and
   to the point.
- [x] Call me Sam.

## When I cook
* Use grams.
* If I bake:
  - Give the heat.
* Skip the story.

## Style
Never:
- use emojis

Say hello.
"""
    assert read("a.md", content) == [
        ("Be brief, and to the point.", None),
        ("Call me Sam.", None),
        ("Use grams.", "When I cook"),
        ("Give the heat.", "When I cook, If I bake"),
        ("Skip the story.", "When I cook"),
        ("Never: use emojis", None),
        ("Say hello.", None),
    ]


def test_a_saved_list_brings_back_nothing_that_is_not_in_force(read):
    entries = (f'{{"text": "{state}", "when": null, "state": "{state}"}}' for state in ("dropped", "learned"))
    assert read("a.json", f'{{"lessons": [{", ".join(entries)}]}}') == [("learned", None)]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.yaml", "- Be brief\n- when: I cook\n", "line 2: no text"),
        ("a.yaml", "- Be brief\n- txt: Use grams\n", "line 2: no text"),
        ("a.yaml", "- Be brief\n- text: Use grams\n  wehn: I cook\n", "line 2: .*no field 'wehn'"),
        ("a.yaml", "- Be brief\n- text: Use grams\n  when: [a, b]\n", "line 2: .*one piece of text"),
        ("a.yaml", "- Be brief\n- [a, b]\n", "line 2: expected a lesson"),
        ("a.yaml", "Be brief\nUse grams\n", "line 1: expected a list"),
        ("a.json", '{"lessons": [\n"Be brief",\n7]}', "line 3: expected a lesson"),
        ("a.json", '[["Use grams", "I cook"]]', "line 1: expected a lesson"),
        ("a.jsonl", '{"text": "Be brief"}\n{"text": "Use', "line 2: this is not JSON"),
        ("a.csv", "text,when\nBe brief,\nNo lists, please,I cook\n", "line 3: more values"),
        ("a.txt", "text,when\nNo lists, please,I cook\n", "line 2: more values"),
        ("a.csv", "No lists, please\n", "line 1: .*header row"),
        ("a.txt", " \n", "is empty"),
    ],
)
def test_a_file_that_may_be_misread_is_refused_with_its_line(read, name, content, problem):
    with pytest.raises(UserError, match=problem):
        read(name, content)


TEXTS = st.lists(
    st.sampled_from([*"a é語😀\n\r\t\xa0\x85\u2028\x1b:-#'\"\\|", "```", "- text: "]), min_size=1
).map("".join)


@settings(max_examples=50)
@given(st.lists(st.tuples(TEXTS, st.none() | TEXTS.map("if {}".format)), max_size=3))
def test_what_is_written_is_read_back_exactly(tmp_path_factory, pairs):
    path = tmp_path_factory.getbasetemp() / "lessons.yaml"
    path.write_bytes(as_yaml(Lesson("id", *pair) for pair in pairs).encode())
    assert [(each.text, each.when) for each in read_lessons(path)] == pairs


def test_a_kind_and_a_state_are_read_in_any_case(tmp_path):
    (path := tmp_path / "mine.csv").write_text("text,kind,state\nMind my knee.,Fact,\nShout.,Wish,Dropped\n")
    assert [(each.text, each.kind) for each in read_lessons(path)] == [("Mind my knee.", "fact")]
