"""What must hold of each person's store after the loop has drained. Each function yields what does not."""

import math
from collections import Counter
from collections.abc import Iterator

from safetensors.numpy import load_file

from benchmarks.chaos.client import Client
from openclaw.records import BASE, JudgedTurn, Source
from openclaw.store import Store
from openclaw.store.shard_format import read_shard


def audit(store: Store, client: Client, passes: int) -> list[str]:
    rows = [row for path in store.shards.folder.rglob("*.arrow") for row in read_shard(path)]
    return [
        *_replies(rows, client),
        *_samples(rows),
        *_owners(store, rows),
        *_steps(store, passes),
        *_lessons(store, client),
        *_counts(store, rows),
        *_files(store),
    ]


def _replies(rows: list[JudgedTurn], client: Client) -> Iterator[str]:
    times = Counter(row.turn.request for row in rows)
    yield from (f"the reply to {words!r} is stored {n} times" for words, n in times.items() if n > 1)
    yield from (f"they never asked {words!r}" for words in times.keys() - set(client.asked))
    stored = {row.turn.request: row for row in rows}
    for words, received in client.received.items():
        if (row := stored.get(words)) is None:
            yield f"the reply to {words!r} was received whole and is not stored"
        elif (row.turn.turn_id, row.turn.reply["content"]) != (received.turn_id, received.text):
            yield f"the reply to {words!r} is not stored as it was received"
        elif received.turn_id in client.rated and row.verdict.source != Source.FEEDBACK:
            yield f"the feedback on {words!r} was acknowledged and is not stored"


def _samples(rows: list[JudgedTurn]) -> Iterator[str]:
    for turn in (row.turn for row in rows):
        length = len(turn.response_ids)
        is_aligned = 0 < length == len(turn.response_logprobs) and all(
            map(math.isfinite, turn.response_logprobs)
        )
        has_ended = turn.finish_reason == "stop" or length == turn.sampling.max_tokens
        if not (turn.prompt_ids and is_aligned and has_ended):
            yield f"turn {turn.turn_id} is partial"


def _owners(store: Store, rows: list[JudgedTurn]) -> Iterator[str]:
    own = {BASE, *(version.name for version in store.versions.all())}
    for turn in (row.turn for row in rows):
        if turn.profile != store.person or turn.policy_version not in own:
            yield f"turn {turn.turn_id} is of {turn.profile}, and was sampled by {turn.policy_version}"


def _steps(store: Store, passes: int) -> Iterator[str]:
    """Versions of turns form a chain, and each version of a lesson stands on the last of them."""
    learned = store.ledger.execute("SELECT turn_id, version FROM version_turns").fetchall()
    yield from (
        f"turn {id_} taught {n} times" for id_, n in Counter(id_ for id_, _ in learned).items() if n > 1
    )
    trained = store.ledger.execute("SELECT turn_id, version FROM turns WHERE state = 'trained'").fetchall()
    if set(map(tuple, trained)) != set(map(tuple, learned)):
        yield "the trained turns are not those that the versions learned from"
    taught = Counter(version for _, version in learned)
    parent, depth = BASE, 1
    for version in store.versions.all():
        if (version.parent, version.depth, version.turns) != (parent, depth, taught[version.name]):
            yield f"{version.name} does not follow {parent} with its own turns"
        if store.lessons.held_by(version.name):
            continue
        optimizer = load_file(store.versions.folder(version.name) / "optimizer.safetensors")
        steps = {int(value.item()) for name, value in optimizer.items() if name.endswith("/step")}
        if steps != {depth * passes}:
            yield f"Adam has taken {steps} steps at {version.name}, not {depth * passes}"
        parent, depth = version.name, depth + 1
    served = [name for name in dict.fromkeys(store.versions.promotions()) if name != BASE]
    if served != [each.name for each in store.versions.all()]:
        yield "the versions that served are not the versions that were made"


def _lessons(store: Store, client: Client) -> Iterator[str]:
    """Each wish was dropped before the next was said, so only the last is left."""
    last: set[str] = set()
    for lesson in store.lessons.all():
        if "start every answer" in lesson.text.lower() and not any(
            each in lesson.text for each in client.wishes
        ):
            yield f"{lesson.text!r} is another person's wish"
    for opening, turn_id in client.wishes.items():
        last = {lesson.id for lesson in store.lessons.all() if opening in lesson.text}
        if [store.lessons.evidence(lesson_id) for lesson_id in last] != [[turn_id]]:
            yield f"the wish for {opening!r} is not one lesson, from the turn that it was said of"
        if (versions := len(store.lessons.holders(last))) != 1:
            yield f"the wish for {opening!r} is in {versions} versions"
    if not store.lessons.held_by(store.versions.current()) == store.lessons.in_force_among(last) == last:
        yield "the serving version does not hold the last wish alone"


def _counts(store: Store, rows: list[JudgedTurn]) -> Iterator[str]:
    counts = store.turns.counts()
    states = store.ledger.execute(
        "SELECT turn_id, iif(state = 'excluded', reason, state) FROM turns"
    ).fetchall()
    if Counter(state for _, state in states) != Counter(trained=counts.trained, **counts.excluded):
        yield f"the totals {counts} are not those of the turns"
    if sorted(id_ for id_, _ in states) != sorted(row.turn.turn_id for row in rows):
        yield f"the ledger has {len(states)} turns, and the shards have {len(rows)}"
    if lost := counts.excluded.keys() - {"unjudged", "no_signal", "stale", "secret"}:
        yield f"turns were excluded as {sorted(lost)}"
    if store.ledger.value("PRAGMA integrity_check") != "ok":
        yield "the ledger is damaged"


def _files(store: Store) -> Iterator[str]:
    folder = store.shards.folder
    on_disk = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    on_disk |= {path.name for path in (store.data_dir / "versions").iterdir()}
    known = {path for (path,) in store.ledger.execute("SELECT path FROM shards")}
    known |= {version.name for version in store.versions.all()}
    yield from (f"{name} is on disk or in the ledger, not both" for name in sorted(on_disk ^ known))
