import json
import os
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from openclaw.engine.http_server import LOOPBACK, bind, serve, url_of
from openclaw.errors import UserError
from openclaw.evaluation.problems import Problem, load_problems, read_problems
from tests.support.background import in_background

WAGES = Problem("Zoë earns $300 a week. How much does she earn in 4 weeks?", 1200, "")
ROWS = [
    {"question": WAGES.question, "answer": "She earns 300*4=<<300*4=1200>>1,200.\n#### 1,200"},
    {"question": "It is 3 degrees, and falls by 5.5. What is it now?", "answer": "#### -2.5"},
]


def parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sink := pyarrow.BufferOutputStream())
    return sink.getvalue().to_pybytes()


def read(tmp_path, content):
    (path := tmp_path / "problems").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_problems(path)


@pytest.mark.parametrize(
    ("reply", "solved"),
    [
        ("She earns $1,200.", True),
        ("So Zoë earns **$1,200.00** in 4 weeks.\n\nI hope that helps!", True),
        ("Step 1: 300 x 4 = 1200 dollars over 4 weeks.\nStep 2: Done.", True),
        ("\\[ \\boxed{\\$1{,}200} \\] That is 28 days.", True),
        ("The answer is:\n\n1200. In a year it would be 15600.", True),
        ("#### 1. Multiply\nWe get 1200.", True),
        ("300 * 4 = 1200\n#### 1200", True),
        ("300 * 4 = 1200, and 1200 - 300 = 900.", False),
        ("First 1200, but the answer is 120.", False),
        ("She earns -1200.", False),
        ("She earns 11200.", False),
        ("I cannot say.", False),
    ],
)
def test_the_final_number_is_read_from_a_reply(reply, solved):
    assert WAGES.is_solved_by(reply) == solved


def test_a_wrong_result_is_still_an_answer_but_a_list_of_steps_is_not():
    assert WAGES.is_attempted_by("In 4 weeks she earns 304 dollars.")
    assert not WAGES.is_attempted_by("1. Take the $300.\n2. Multiply by the 4 weeks.")
    assert not WAGES.is_attempted_by("Bananas cost 7.")


def test_each_shipped_problem_follows_from_its_working():
    problems = load_problems(None, 16)
    assert (len(problems.held_out), len(problems.practice)) == (16, 12)
    for problem in problems.held_out + problems.practice:
        assert problem.is_solved_by(problem.solution.rpartition("\n")[0]), problem


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(map(json.dumps, ROWS + ROWS)),
        json.dumps(ROWS, indent=2, ensure_ascii=False).encode("utf-16"),
        json.dumps([{"Problem": ROWS[0]["question"], "target": 1200}, ROWS[1]]),
        f"```json\n{json.dumps(ROWS)}\n```\n",
        parquet(ROWS),
        f'question,answer\n{ROWS[0]["question"]},"$1,200.00"\n"{ROWS[1]["question"]}",(2.5)',
        f"Maths\r\nAnswer;Question\r\n1 200;{ROWS[0]['question']}\r\n;\r\n-2,5;{ROWS[1]['question']}".encode(
            "cp1252"
        ),
    ],
    ids=["lines twice", "array", "other names", "fenced", "parquet", "csv", "european csv"],
)
def test_every_format_gives_the_same_problems(tmp_path, content):
    found = [(problem.question, problem.answer) for problem in read(tmp_path, content)]
    assert found == [(ROWS[0]["question"], 1200), (ROWS[1]["question"], -2.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question;answer\nHow much?;1.200", "line 2: the answer '1.200' can be read in two ways"),
        ("question,answer\nHow much?,12\nAnd then?,plenty", "line 3: the answer 'plenty' is not a number"),
        ("question,answer\nHow much?,1,200", "line 2: more values than columns"),
        ('{"question": "How much?"}', "line 1: no answer"),
        (parquet([{"text": "How much?"}]), "row 1: no question and no answer"),
        (parquet(ROWS)[:100], "damaged or incomplete"),
        (b"PK\x03\x04", "workbook"),
        ("question,answer\nHow much?,12\nTotal,12", "line 3: this is a total"),
        ("", "holds no problems"),
    ],
    ids=range(9),
)
def test_a_fault_in_a_file_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_gsm8k_is_downloaded_once_from_a_stand_in_for_the_hub(tmp_path):
    def file(request):
        split = request.path_params["split"]
        headers = {"ETag": f'"{split}"', "X-Repo-Commit": "0" * 40}
        return Response(parquet(ROWS[:1] if split == "train" else ROWS[1:]), headers=headers)

    def load():
        code = (
            "from openclaw.evaluation.problems import load_problems; found = load_problems('gsm8k', 5);"
            "print(found.practice[0].solution, found.held_out[0].answer)"
        )
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)

    sock = bind(LOOPBACK, 0)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": url_of(sock), "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
    route = Route("/datasets/openai/gsm8k/resolve/{revision}/main/{split}-00000-of-00001.parquet", file)
    with in_background(serve(Starlette(routes=[route]), sock)):
        first = load()
    assert first.stdout == "She earns 300*4=1,200.\nThe answer is 1200. -2.5\n", first.stderr
    assert load().stdout == first.stdout
