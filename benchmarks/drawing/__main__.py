"""How often a person's words come into force as a lesson, and how often two lessons are related rightly.

    python -m benchmarks.drawing [--misses] [FILE]...

A case has a `request`, its `reply`, the words as `next_state`, and their `kind`. Words that open a chat have
an empty request and reply. A conditional wish may name what its condition is `about`, and any wish may name
words that its text `holds` and words that it `lacks`. A pair has an `earlier` lesson, `later` words and their
`relation`. All the cases here are model-written and model-labelled.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from openclaw.config.learning import LessonsConfig
from openclaw.lessons.drawing import Drawer
from openclaw.lessons.relations import Relations
from openclaw.model.embedding import Embedder
from openclaw.records import Lesson, LessonKind, LessonState

KINDS = ("one_off", "standing", "conditional", "fact")


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def drafts_of(drawer, case):
    if case.get("next_role") == "tool":
        return []
    return drawer.draw(case["next_state"], request=case["request"], reply=case["reply"])


def is_right(case, drafts):
    """Nothing of a one-off is in force. Of another kind something is, with its text and any condition."""
    in_force = [draft for draft in drafts if draft.state is LessonState.NOTED]
    if case["kind"] == "one_off" or not in_force:
        return case["kind"] == "one_off" and not in_force
    if "holds" in case:  # a fact may be drawn beside the wish
        in_force.sort(key=lambda draft: draft.kind is not LessonKind.WISH)
    text, when = in_force[0].text.lower(), (in_force[0].when or "").lower()
    return (
        bool(when) == (case["kind"] == "conditional")
        and case.get("about", "").lower() in when
        and case.get("holds", "").lower() in text
        and not ("lacks" in case and case["lacks"].lower() in text)
    )


def loses_scope(case, drafts):
    """Whether a wish for some requests is in force for all."""
    return case["kind"] == "conditional" and any(
        draft.state is LessonState.NOTED and draft.kind is LessonKind.WISH and not draft.when
        for draft in drafts
    )


def relation_of(drawer, relations, pair):
    earlier = drawer.taught(pair["earlier"])
    lessons = [Lesson("earlier", earlier.text, earlier.when, earlier.kind)]
    if pair["relation"] in ("retracts", "keeps"):
        return "retracts" if relations.retracted(pair["later"], lessons) else "keeps"
    later = drawer.taught(pair["later"])
    return (
        "same"
        if relations.same(later, lessons)
        else "opposed"
        if relations.opposed(later, lessons)
        else "apart"
    )


def report_cases(drawer, cases, *, show_misses):
    counts = Counter()
    for case in cases:
        drafts = drafts_of(drawer, case)
        state = drafts[0].state if drafts else None
        counts.update((case["kind"], column) for column in ("cases", state))
        counts[case["kind"], "right"] += (right := is_right(case, drafts))
        counts[case["kind"], "lost"] += (lost := loses_scope(case, drafts))
        if show_misses and (lost or not right):
            drawn = [(draft.text, draft.when, draft.state.value) for draft in drafts]
            print(f"{case['kind']}: {case['request'][:60]!r}, then {case['next_state']!r} gave {drawn}")
    print("| Kind | Cases | In force | Suggested | Right, in text and scope too | Scope lost |")
    print("|---|---|---|---|---|---|")
    for kind in KINDS:
        if total := counts[kind, "cases"]:
            columns = (LessonState.NOTED, LessonState.SUGGESTED, "right", "lost")
            cells = (f"{counts[kind, each]} ({counts[kind, each] / total:.0%})" for each in columns)
            print(f"| {kind} | {total} | {' | '.join(cells)} |")


def report_pairs(drawer, relations, pairs, *, show_misses):
    counts = Counter()
    for pair in pairs:
        found = relation_of(drawer, relations, pair)
        counts[pair["relation"]] += 1
        counts[pair["relation"], found] += 1
        if show_misses and found != pair["relation"]:
            print(f"{pair['relation']}: {pair['earlier']!r}, then {pair['later']!r} gave {found}")
    print("| Relation | Pairs | Right |\n|---|---|---|")
    for relation in dict.fromkeys(pair["relation"] for pair in pairs):
        print(f"| {relation} | {counts[relation]} | {counts[relation, relation]} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drawing", description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="by default all in this folder")
    parser.add_argument("--misses", action="store_true", help="also print each case that went wrong")
    arguments = parser.parse_args()
    embedder = Embedder.load(LessonsConfig().embedder)
    drawer, relations = Drawer(embedder), Relations(embedder)
    for path in arguments.files or sorted(Path(__file__).parent.glob("*.jsonl")):
        print(f"\n## {path.name}\n")
        if "relation" in (rows := read(path))[0]:
            report_pairs(drawer, relations, rows, show_misses=arguments.misses)
        else:
            report_cases(drawer, rows, show_misses=arguments.misses)


if __name__ == "__main__":
    main()
