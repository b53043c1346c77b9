"""How often a lesson fits the requests in its scope and those outside it, and how long deciding takes.

python -m benchmarks.scopes [development]
"""

import sys
import time
from collections import Counter
from pathlib import Path

import yaml

from openclaw.config.learning import LessonsConfig
from openclaw.lessons.scope import Scopes
from openclaw.model.embedding import Embedder
from openclaw.records import Lesson, LessonKind


def lessons_of(group):
    wishes = [Lesson(when, "Keep it short.", when) for when in group.get("when", [])]
    return wishes + [Lesson(fact, fact, kind=LessonKind.FACT) for fact in group.get("fact", [])]


def measure(scopes, groups, *, show_errors):
    asked, fitted = Counter(), Counter()
    for group in groups:
        others = [other for other in groups if not {*group["area"]} & {*other["area"]}]
        sides = {"inside": group["requests"], "outside": [each for o in others for each in o["requests"]]}
        for lesson in lessons_of(group):
            for side, requests in sides.items():
                fits = {request: bool(scopes.fitting(request, [lesson])) for request in requests}
                asked[lesson.kind, side] += len(fits)
                fitted[lesson.kind, side] += sum(fits.values())
                wrong = [request for request, fit in fits.items() if fit != (side == "inside")]
                if wrong and show_errors:
                    print(f"{lesson.id} | {len(wrong)} wrong {side}: {wrong[:4]}")
    for (kind, side), count in asked.items():
        print(f"A {kind} fits {fitted[kind, side]} of {count} {side} ({fitted[kind, side] / count:.1%})")


def time_fitting(scopes, embedder, groups):
    lessons = ([lesson for group in groups for lesson in lessons_of(group)] * 2)[:100]
    requests = [f"{request} Thanks." for group in groups for request in group["requests"]][:30]
    seconds = []
    for work in (lambda text: embedder([text]), *[lambda text: scopes.fitting(text, lessons)] * 2):
        start = time.process_time()
        for request in requests:
            work(request)
        seconds.append((time.process_time() - start) / len(requests))
    alone, first, again = seconds
    print(f"With {len(lessons)} lessons, a request takes {first / alone:.2f} times its embedding's time")
    print(f"Embedding {alone * 1000:.0f} ms; a request that was seen before {again * 1000:.1f} ms")


def main(name="held_out"):
    groups = yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_text())
    embedder = Embedder.load(LessonsConfig().embedder)
    scopes = Scopes(embedder)
    measure(scopes, groups, show_errors=name == "development")
    time_fitting(scopes, embedder, groups)


if __name__ == "__main__":
    main(*sys.argv[1:])
