"""The versions as people see them: the documents of `/api/versions` and of `openclaw-rl versions --json`."""

from collections import Counter
from collections.abc import Collection
from dataclasses import asdict

from openclaw.observe.gate import findings, gate_verdict
from openclaw.observe.titles import titles
from openclaw.records import BASE, Json, Standing, Version
from openclaw.store import Store, browse
from openclaw.store.browse import Approval
from openclaw.store.gate_replies import kept_replies
from openclaw.text.counting import counted

_POINTS = 120
_SMOOTHING = 8
"""The rate at each point is over this many verdicts at least, or over a sixteenth of them all."""
_CONVERSATIONS = 20


def versions_document(store: Store, limit: int = 50) -> Json:
    """The latest `limit` versions, and the current and the previous one however old they are."""
    with store.ledger.snapshot():
        registry = _Registry(store)
        listed = {version.name: version for version in reversed(store.versions.all(limit))}
        for name in (registry.current, previous := store.versions.previous()):
            if name and name not in listed and (version := store.versions.get(name)):
                listed[name] = version
        approval = browse.approval_by_version(store, [BASE, *listed])
        return {
            "current": registry.current,
            "previous": previous,
            "line": [name for name in registry.line if name in listed or name == BASE],
            "paused": store.versions.is_paused(),
            "total": browse.version_count(store),
            "versions": [registry.described(version, approval[name]) for name, version in listed.items()],
            "base": {"approval": approval[BASE].json()},
            "timeline": _timeline(store),
        }


def version_document(store: Store, version: Version) -> Json:
    """One version, with the conversations that it learned from and the replies behind the gate's findings."""
    with store.ledger.snapshot():
        registry = _Registry(store)
        entry = registry.described(version, browse.approval_by_version(store, [version.name])[version.name])
        sources = browse.sessions_behind(store, version, [each["id"] for each in entry["learned"]])
        found = findings(version, kept_replies(store.ledger, version.name), registry.lessons)
    named = titles(store, [each["session_id"] for each in sources[:_CONVERSATIONS]])
    return entry | {
        "kept_lessons": registry.briefs(set(entry["lessons"]) - {each["id"] for each in entry["learned"]}),
        "conversations": [each | {"title": named[each["session_id"]]} for each in sources[:_CONVERSATIONS]],
        "more_conversations": len(sources[_CONVERSATIONS:]),
        "findings": found,
    }


class _Registry:
    """What the descriptions of all versions share."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.current = store.versions.current()
        self.line = dict.fromkeys(browse.lineage(store, self.current))
        self.lessons = {lesson.id: lesson for lesson in store.lessons.all()}
        self._numbers = Counter(name.partition("-")[0] for name in browse.version_names(store))

    def described(self, version: Version, approval: Approval) -> Json:
        held, inherited = map(self._store.lessons.held_by, (version.name, version.parent))
        tried = {check.lesson_id for check in version.checks if check.name == "took" and check.lesson_id}
        learned = self.briefs((held - inherited) | tried)
        unlearned = self.briefs(inherited - held if held else ())
        return asdict(version) | {
            "label": self._label(version.name),
            "parent_label": self._label(version.parent),
            "place": self._place(version),
            "action": self._action(version),
            "summary": _summary(
                version, learned, unlearned, self._store.lessons.held_with_note(version.name)
            ),
            "learned": learned,
            "unlearned": unlearned,
            "gate": gate_verdict(version),
            "checks": [{"name": c.name, "passed": c.passed, "detail": c.detail} for c in version.checks],
            "objection": version.objection or None,
            "approval": approval.json(),
            "lessons": sorted(held),
            "dropped_lessons": sorted(self._store.lessons.dropped_among(held)),
        }

    def briefs(self, lesson_ids: Collection[str]) -> list[Json]:
        """In the order in which they were taught. One that was forgotten has only its id."""
        names = ("text", "when", "state")
        known = [
            {"id": id_} | {name: getattr(lesson, name) for name in names}
            for id_, lesson in self.lessons.items()
            if id_ in lesson_ids
        ]
        return known + [{"id": id_} | dict.fromkeys(names) for id_ in sorted({*lesson_ids} - {*self.lessons})]

    def _label(self, name: str) -> str:
        """Its number, unless a version from elsewhere or from before an upgrade has that too."""
        number = name.partition("-")[0]
        return number if self._numbers[number] == 1 else name

    def _place(self, version: Version) -> str:
        if version.name == self.current:
            return "Serving"
        if version.standing is not Standing.ACCEPTED:
            return version.standing.capitalize()
        if version.other_model:
            return "Of an earlier model"
        if version.name in self.line:
            return "Earlier"
        return "Taken back" if version.taken_back else "Set aside"

    def _action(self, version: Version) -> str | None:
        """How to have it serve. Only the versions that led to the serving one are rolled back to."""
        is_out = version.standing is Standing.REJECTED or version.other_model or not version.kept
        if is_out or version.name == self.current:
            return None
        return "rollback" if version.name in self.line else "promote"


def _summary(version: Version, learned: list[Json], unlearned: list[Json], with_note: set[str]) -> str:
    """What its step did. It holds nobody's words."""
    verb = "tried to learn" if version.standing is Standing.REJECTED else "learned"
    notes = sum(lesson["id"] in with_note for lesson in learned)
    done = (
        (verb, len(learned) - notes, "lesson"),
        (f"{verb} to follow", notes, "note"),
        ("left out", len(unlearned), "lesson"),
    )
    parts = [f"{what} {counted(count, noun)}" for what, count, noun in done if count]
    if parts:
        return " and ".join(parts).capitalize()
    if version.method == "unknown":
        return "Came from elsewhere, with no record of what it learned"
    if not version.turns:
        return f"Trained again by {version.method}"
    replies = "1 reply" if version.turns == 1 else f"{version.turns:,} replies"
    return f"Trained by {version.method} on the feedback to {replies}"


def _timeline(store: Store) -> list[Json]:
    """The points of the approval chart, each with the rate over a trailing window of verdicts."""
    points = browse.approval_over_time(store, _POINTS)
    enough = max(_SMOOTHING, sum(approval.verdicts for _, approval in points) // (2 * _SMOOTHING))
    timeline = []
    for index, (at, approval) in enumerate(points):
        window = Approval()
        for _, earlier in points[index::-1]:
            window += earlier
            if window.verdicts >= enough:
                break
        version = browse.version_at(store, at)
        timeline.append({"at": at, "version": version, **approval.json(), "rate": window.rate})
    return timeline
