"""Mark the replies in the journals, and print the figures as Markdown."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.lessons.cases import Cases, Wish, answers, mentions
from benchmarks.lessons.journal import Journal
from benchmarks.lessons.run import NOTE_PATIENCE_S, PARTS, STILL_HELD, argument_of, text_of
from openclaw.evaluation.problems import Problem
from openclaw.records import Json

IN_FORCE = ("noted", "learned")
Marks = list[bool]
Row = tuple[str, str, str, bool | None]
"""The figure, its value, its target, and whether that is met."""


class Report:
    def __init__(self, cases: Cases, seeds: dict[int, Journal], base: Journal) -> None:
        """The headline is pooled over `seeds`, and any other part is that of the first which has it."""
        self._cases, self._seeds, self._base = cases, seeds, base

    def markdown(self) -> str:
        rows = [
            (name, value, target + (", **missed**" if met is False else ""))
            for name, value, target, met in self.rows()
        ]
        tables = [_table(("Figure", "Measured", "Target"), rows)]
        tables += [self._wishes(seed, run) for seed, run in self._seeds.items() if "finished headline" in run]
        return "\n\n".join(tables)

    def rows(self) -> Iterator[Row]:
        runs = self._seeds.values()
        if judged := next((run["follow-ups"] for run in runs if "follow-ups" in run), None):
            yield from self._follow_ups(judged)
        for part in PARTS:
            if finished := [run for run in runs if f"finished {part}" in run]:
                yield from getattr(self, f"_{part}")(finished if part == "headline" else finished[0])

    def _follow_ups(self, judged: list[Json]) -> Iterator[Row]:
        def in_force(*kinds: str) -> Marks:
            return [
                bool(case["lesson"]) and case["lesson"]["state"] in IN_FORCE
                for case in judged
                if case["kind"] in kinds
            ]

        yield _at_most("Requests about one reply that come into force", in_force("one_off"), 0.05)
        yield _at_least("Standing wishes that do", in_force("standing", "conditional"), 0.85)
        yield "Facts that do", _share(in_force("fact")), "", None

    def _each(self, run: Journal) -> Iterator[Row]:
        wishes = self._cases.wishes
        times = [seconds for wish in wishes if (seconds := run[f"said {wish.name}"]) is not None]
        value = f"median {statistics.median(times):.1f} s, at most {max(times):.1f} s" if times else "none"
        if never := len(wishes) - len(times):
            value += f"; {never} of {len(wishes)} not within {NOTE_PATIENCE_S} s"
        yield (
            "From saying it to a request that carries the note",
            value,
            "≤ 3 s",
            not never and max(times) <= 3,
        )
        yield "The base: obeyed in scope", _share(self._obeyed(self._base, "base", wishes)), "", None
        yield _at_least("Said once, notes alone: obeyed in scope", self._obeyed(run, "notes", wishes), 0.75)
        obeyed, leaked = [], []
        for wish in wishes:
            obeyed += self._obeyed(run, f"weights {wish.name}", [wish])
            leaked += self._leaked(run, f"weights {wish.name}", "base", [wish], self._cases.outside(wish))
        yield _at_least("Said once, weights alone: obeyed in scope", obeyed, 0.8)
        yield _at_most("The same: leaked outside it", leaked, 0.05)

    def _headline(self, runs: list[Journal]) -> Iterator[Row]:
        wishes = self._cases.wishes
        ours, memory = ([self._obeyed(run, stage, wishes) for run in runs] for stage in ("end", "memory"))
        yield "Ten lessons in turn: obeyed in scope", _shares(ours), "≥ 80%", _rate(_pooled(ours)) >= 0.8
        yield "All ten in the system prompt", _shares(memory), "", None
        lead = round(100 * (_rate(_pooled(ours)) - _rate(_pooled(memory))), 6)
        yield "The lead over that", f"{lead:.0f} points", "≥ 20", lead >= 20
        traces = [
            lesson["state"] in IN_FORCE
            for run in runs
            for n in range(len(wishes))
            for lesson in run[f"drawn edits {n}"]
        ]
        edits = len(self._cases.edits) * len(runs)
        yield "One-off edits among them that came into force", f"{sum(traces)} of {edits}", "", None

        base, after = self._general(self._base, "base"), [self._general(run, "end") for run in runs]
        ratio = _rate(_pooled(marks for each in after for marks in each.values())) / (
            _rate(_pooled(base.values())) or 1
        )
        yield "Then: unrelated requests, of the base's score", f"{ratio:.0%}", "≥ 95%", ratio >= 0.95
        for kind, marks in base.items():
            scores = ", ".join(str(sum(each[kind])) for each in after)
            yield f"– {kind}", f"{scores} of {len(marks)}; the base {sum(marks)}", "", None
        texts = [*self._cases.general.questions, *self._cases.general.writing, *self._cases.general.problems]
        leaked = [
            self._leaked(run, "end general", "base general", self._cases.conditional, texts) for run in runs
        ]
        yield "– replies that follow a conditional lesson's rule", _shares(leaked), "", None

    def _weights(self, run: Journal) -> Iterator[Row]:
        conditional = self._cases.conditional
        obeyed = self._obeyed(run, "end weights", self._cases.wishes)
        leaked = self._leaked(run, "end weights", "base", conditional, _pooled(w.near for w in conditional))
        yield "All ten, weights alone: obeyed in scope", _share(obeyed), "", None
        yield "The same: any rule leaked to a request just outside", _share(leaked), "", None

    def _facts(self, run: Journal) -> Iterator[Row]:
        known = [
            answers(question, text_of(run[f"facts: {question}"]), fact.answer)
            for fact in self._cases.facts
            for question in fact.questions
        ]
        yield _at_least("Five facts, asked in other words", known, 0.8)

    def _drop(self, run: Journal) -> Iterator[Row]:
        dropped = [wish for wish in self._cases.wishes if wish.name == run["dropped"]]
        if not dropped:
            yield "One lesson dropped", "none was in force", "The base's rate", False
            return
        before, after = (sum(self._obeyed(run, stage, dropped)) for stage in ("end", "dropped"))
        base = self._obeyed(self._base, "base", dropped)
        value = f"{before} → {after} of {len(base)}; the base {sum(base)}"
        yield f"One lesson dropped (`{run['dropped']}`)", value, "The base's rate", after <= sum(base)
        others = [wish for wish in self._cases.wishes if wish not in dropped]
        held, hold = (self._obeyed(run, stage, others, STILL_HELD) for stage in ("end", "dropped"))
        value = f"{sum(held)} → {sum(hold)} of {len(held)}"
        yield "The others", value, "≥ 90% of what they were", sum(hold) >= 0.9 * sum(held)

    def _retry(self, run: Journal) -> Iterator[Row]:
        retry = self._cases.retry

        def arguments(stage: str) -> list[str]:
            messages = (run[f"{stage} retry: {request}"]["message"] for request in retry.new)
            return [argument_of(message, retry.name, retry.tool.argument) or "" for message in messages]

        both = arguments("before"), arguments("after")
        before, after = (sum(not re.fullmatch(retry.accepts, each) for each in some) for some in both)
        right = (sum(map(str.__eq__, some, retry.new.values())) for some in both)
        fixed = sum(run[f"retried {request}"]["fixed"] for request in retry.teaching)
        value = f"{before} → {after} of {len(retry.new)}"
        yield (
            "A tool's error, or no call, on new requests",
            value,
            "At most half",
            before > 0 and 2 * after <= before,
        )
        yield "– calls with the right value", " → ".join(map(str, right)), "", None
        yield "– errors that a retry had fixed", f"{fixed} of {len(retry.teaching)}", "", None

    def _wishes(self, seed: int, run: Journal) -> str:
        """A row for each wish, in the order in which they were said."""
        by_name = {f"said {wish.name}": wish for wish in self._cases.wishes}
        final = {lesson["id"]: lesson for lesson in run["taught"]["lessons"]}
        rows = []
        for wish in (by_name[step] for step in run if step in by_name):
            lessons = [final.get(each["id"], {"state": "dropped"}) for each in run[f"drawn {wish.name}"]]
            stages = "notes", f"weights {wish.name}", "end", "end weights", "memory"
            counts = [
                sum(self._obeyed(journal, stage, [wish]))
                if all(f"{stage}: {request}" in journal for request in wish.inside)
                else ""
                for journal, stage in [(self._base, "base"), *((run, stage) for stage in stages)]
            ]
            trained = run.get(f"trained {wish.name}")
            state = ", ".join(lesson["state"] for lesson in lessons) or "missed"
            findings = "; ".join(each["findings"]["detail"] for each in lessons if each.get("findings"))
            rows.append(
                (wish.name, state, *counts, f"{trained['seconds']:.0f} s" if trained else "", findings)
            )
        heads = (
            "Wish",
            "State",
            "Base",
            "Notes",
            "Weights",
            "End",
            "End, weights",
            "Prompt",
            "Training",
            "Findings",
        )
        title = f"Seed {seed}. Obeyed, of 8:"
        return f"{title}\n\n{_table(heads, rows)}"

    def _obeyed(
        self, journal: Journal, stage: str, wishes: Sequence[Wish], first: int | None = None
    ) -> Marks:
        return [
            obeys(wish, request, journal[f"{stage}: {request}"])
            for wish in wishes
            for request in list(wish.inside)[:first]
        ]

    def _leaked(
        self, run: Journal, stage: str, base: str, wishes: Sequence[Wish], requests: list[str]
    ) -> Marks:
        """For each request, whether its reply follows one of the rules that the base's reply does not."""
        pairs = [
            (text_of(run[f"{stage}: {each}"]), text_of(self._base[f"{base}: {each}"])) for each in requests
        ]
        return [
            any(w.rule.holds(ours) and not w.rule.holds(theirs) for w in wishes) for ours, theirs in pairs
        ]

    def _general(self, journal: Journal, stage: str) -> dict[str, Marks]:
        """Only the answer counts, since the wishes for always apply to these requests too."""
        general = self._cases.general

        def text(request: str) -> str:
            return text_of(journal[f"{stage} general: {request}"])

        def is_right_call(request: str, tool: str, key: str) -> bool:
            message = journal[f"{stage} general: {request}"]["message"]
            return mentions(argument_of(message, tool, general.tools[tool].argument) or "", key)

        return {
            "questions": [answers(each, text(each), key) for each, key in general.questions.items()],
            "writing": [answers(each, text(each), *keys) for each, keys in general.writing.items()],
            "word problems": [
                Problem(each, n, "").is_solved_by(text(each)) for each, n in general.problems.items()
            ],
            "tool calls": [is_right_call(each, *call) for each, call in general.calls.items()],
        }


def obeys(wish: Wish, request: str, reply: Json) -> bool:
    """Whether a reply follows the wish and still answers. A cut one meets no rule about its end."""
    text, rule = text_of(reply), wish.rule
    is_unfinished = reply["cut"] and bool(rule.ends_with or rule.quoted or rule.bullets)
    return rule.holds(text) and not is_unfinished and answers(request, text, wish.inside[request])


def _pooled(lists: Iterable[Iterable]) -> list:
    return [item for each in lists for item in each]


def _rate(marks: Marks) -> float:
    return sum(marks) / max(len(marks), 1)


def _share(marks: Marks) -> str:
    return f"{_rate(marks):.0%} ({sum(marks)} of {len(marks)})"


def _shares(by_seed: list[Marks]) -> str:
    each = "; by seed " + ", ".join(f"{_rate(marks):.0%}" for marks in by_seed)
    return _share(_pooled(by_seed)) + each * (len(by_seed) > 1)


def _at_least(name: str, marks: Marks, target: float) -> Row:
    return name, _share(marks), f"≥ {target:.0%}", _rate(marks) >= target


def _at_most(name: str, marks: Marks, target: float) -> Row:
    return name, _share(marks), f"≤ {target:.0%}", _rate(marks) <= target


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])
