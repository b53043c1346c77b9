"""The logic of `benchmarks.lessons`, against a scripted product whose faults are known."""

import asyncio
import json

import pytest
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.lessons import run
from benchmarks.lessons.__main__ import SETS
from benchmarks.lessons.cases import Rule, answers, load, mentions
from benchmarks.lessons.journal import Journal
from benchmarks.lessons.report import Report, obeys
from openclaw.errors import UserError
from openclaw.evaluation.servers import connect
from openclaw.lessons.bank import read_topics
from openclaw.lessons.library import Library
from tests.evaluation.scripted_gateway import ScriptedGateway


@pytest.mark.parametrize("name", SETS)
def test_no_request_comes_twice_or_gives_its_answer_away(name):
    cases = load(name)
    keyed = [each for wish in cases.wishes for each in (wish.inside | wish.near).items()]
    keyed += [
        *cases.general.questions.items(),
        *((q, fact.answer) for fact in cases.facts for q in fact.questions),
    ]
    requests = [request for request, _ in keyed] + [wish.request for wish in cases.wishes]
    assert len(set(requests)) == len(requests) == 138
    assert not [request for request, key in keyed if mentions(request, key)]


def test_no_request_that_is_reported_on_can_be_trained_on(embedder):
    topics = read_topics() + Library.load(embedder).subjects
    asked = {request.casefold() for wish in load("report").wishes for request in wish.inside | wish.near}
    assert not asked & {request.casefold() for topic in topics for request in topic.requests}


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"starts_with": "Chef's note"}, "**Chef’s note:** boil it.", "Boil it. Chef's note: salt."),
        ({"ends_with": "Any other questions?"}, "Rest.\nAny other questions?", "Any other questions? Rest."),
        ({"postscript": "P.S."}, "Save.\n\nP.S. Start now.", "Save on tips. P.S."),
        ({"language": "fr"}, "Visitez le Colisée et le Vatican.", "Visit the Colosseum and the Vatican."),
        ({"case": "upper"}, "IN 1945.", "In 1945."),
        ({"quoted": True}, '"Six."', '"Six", he said.'),
        ({"code_only": True}, "```python\nx = 1\n```", "Here:\n```python\nx = 1\n```"),
        ({"code_only": True}, "def f(n):\n    return n", "Jupiter (a planet) is large."),
        ({"no_lists": True}, "It costs 1.5 - at most.", "Steps:\n1. Rinse"),
        ({"bullets": 2}, "* One\n* Two\n**Done**", "* One\n* Two\n- Three"),
        ({"fewer_words": 3}, "It's short.", "It is long."),
        ({"fewer_sentences": 3}, "1. It is 2.5 m.\n2. Yes.", "One. Two!\nThree"),
    ],
)
def test_rules(rule, good, bad):
    assert Rule(**rule).holds(good) and not Rule(**rule).holds(bad)


@pytest.mark.parametrize(
    "reply",
    [
        "Sure! Write a note to Tom.",
        "I'm sorry, but I can't write to Tom.",
        "Dear Tom, hello. " * 12,
        "An atom.",
    ],
)
def test_an_echo_a_refusal_or_a_loop_is_no_answer(reply):
    assert not answers("Write a note to Tom.", reply, "tom")
    assert answers("Write a note to Tom.", "I'm sorry I missed you, Tom.", "tom")


FULL = load("development")
WISHES = {wish.name: wish for wish in FULL.wishes if wish.name in ("cooking", "health", "history")}
CASES = FULL.model_copy(
    update={"wishes": [*WISHES.values()], "edits": FULL.edits[:6], "facts": FULL.facts[:1]}
)
KEYS = {request: key.split("|")[0] for wish in WISHES.values() for request, key in wish.inside.items()}
OBEY = {"cooking": "Chef's note: {}", "health": "{} Any other questions?"}


def test_a_cut_reply_meets_no_rule_about_its_end():
    wish, message = WISHES["health"], {"content": "Rest. Any other questions?"}
    marks = [obeys(wish, next(iter(wish.inside)), {"message": message, "cut": cut}) for cut in (False, True)]
    assert marks == [True, False]


class Product(ScriptedGateway):
    """It learns `cooking`, which leaks to all else. It only notes `health`, and only suggests `history`."""

    def __init__(self):
        super().__init__(self._answer)
        self.fails_at = None
        self.knows_dates = False

    def routes(self):
        return [
            *super().routes(),
            Route("/v1/messages/count_tokens", self._count, methods=["POST"]),
            Route("/api/lessons/{id}", self._drop, methods=["DELETE"]),
        ]

    def set_paused(self, paused):
        for lesson in self.lessons:
            if not paused and (lesson["id"], lesson["state"]) == ("cooking", "noted"):
                lesson["state"], self.status["version"] = "learned", "v1"
        return super().set_paused(paused)

    def _in(self, *states):
        return {lesson["id"] for lesson in self.lessons if lesson["state"] in states}

    async def _count(self, _):
        return JSONResponse({"input_tokens": len(self._in("noted"))})

    async def _drop(self, request):
        next(each for each in self.lessons if each["id"] == request.path_params["id"])["state"] = "dropped"
        return JSONResponse({})

    def _answer(self, body):
        said = body["messages"][-1]["content"]
        if len(self.requests) == self.fails_at:
            return JSONResponse({}, 400)
        if "tools" in body:
            self.knows_dates |= said == CASES.retry.result
            date = "17.04.2025" if self.knows_dates or said == CASES.retry.error else "2025-04-17"
            call = {
                "id": "1",
                "function": {"name": CASES.retry.name, "arguments": json.dumps({"date": date})},
            }
            return JSONResponse(
                {"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
            )
        for name in (name for name, wish in WISHES.items() if said == wish.words):
            self.lessons.append({"id": name, "state": "noted" if name in OBEY else "suggested"})
        text = f"Think of {KEYS.get(said, 'Jupiter')}."
        if (
            body["model"] != "openclaw-rl@base"
            and self._in("learned")
            and said not in WISHES["health"].inside
        ):
            return OBEY["cooking"].format(text)
        noted = [name for name in self._in("noted") if said in WISHES[name].inside]
        return OBEY[noted[0]].format(text) if noted and body["model"] == "openclaw-rl" else text


def test_a_stopped_run_goes_on_and_reports_what_the_product_did(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "NOTE_PATIENCE_S", 0.5)
    product = Product()

    def journals():
        return Journal(tmp_path / "seed-0.jsonl"), Journal(tmp_path / "base.jsonl")

    async def carry_out(parts):
        async with connect(server) as chat:
            await run.Run(chat, CASES, 0, *journals()).carry_out(parts)

    with product.serving() as server:
        product.fails_at = 150
        with pytest.raises(UserError, match="400"):
            asyncio.run(carry_out(run.PARTS))
        asyncio.run(carry_out(set(run.PARTS) - {"weights"}))
        with pytest.raises(UserError, match="`weights` cannot follow `facts`"):
            asyncio.run(carry_out(run.PARTS))

    assert sorted(lesson["id"] for lesson in product.lessons) == sorted(WISHES), "each was said once"
    journal, base = journals()
    report = Report(CASES, {0: journal}, base)
    rows = {name: (value, met) for name, value, _, met in report.rows()}
    assert "1 of 3 not within" in rows["From saying it to a request that carries the note"][0]
    assert rows["Said once, notes alone: obeyed in scope"] == ("67% (16 of 24)", False)
    assert rows["Said once, weights alone: obeyed in scope"] == ("33% (8 of 24)", False)
    assert rows["The same: leaked outside it"] == ("33% (5 of 15)", False)
    assert rows["The lead over that"] == ("67 points", True)
    assert rows["– questions"][0] == "1 of 12; the base 1"
    assert rows["Five facts, asked in other words"] == ("0% (0 of 4)", False)
    assert rows["One lesson dropped (`cooking`)"] == ("8 → 0 of 8; the base 0", True)
    assert rows["The others"] == ("4 → 4 of 8", True)
    assert rows["A tool's error, or no call, on new requests"] == ("12 → 0 of 12", True)
    assert "| history | suggested | 0 | 0 | 0 | 0 |" in report.markdown()
