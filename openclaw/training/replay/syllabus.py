"""Choose a replay's lessons: those in force, and those in stored words that the list knows nothing of.

Such words are in shards from elsewhere, or were said under another method or an earlier release. They are
read in order into a scratch store, where a later wish replaces an earlier one as it does in the loop. What is
in force there at the end becomes a suggestion here, and comes into force only if the candidate is promoted.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from openclaw.config import Config
from openclaw.errors import UserError
from openclaw.lessons.book import LessonBook
from openclaw.lessons.relations import Relations
from openclaw.model.embedding import Embedder
from openclaw.records import Draft, Exclusion, Json, JudgedTurn, Lesson, LessonKind, LessonState, Source
from openclaw.store import Store
from openclaw.store.lesson_queue import Said
from openclaw.store.lessons import MOST_IN_FORCE
from openclaw.store.replay_work import ReplayWork, Syllabus, replayed_store
from openclaw.store.scan import Scan
from openclaw.training.replay.plan import as_planned, nothing_to_train_on

_TURNS_AT_ONCE = 32


def choose_lessons(config: Config, progress: Callable[[Json], None]) -> int:
    """Save the replay's `Syllabus`, and return how many lessons it has. Raises if it has none."""
    store, work, settings = replayed_store(config), ReplayWork(config), config.replay
    with work.in_use():
        plan, scan = work.plan(), Scan(store, settings.shards, withdrawn=settings.include_withdrawn)
        shutil.rmtree(folder := work.folder / "drawing", ignore_errors=True)
        scratch, embedder = Store(folder, durable=False), Embedder.load(config.lessons.embedder)
        try:
            outcomes = list(_read(config, store, scan, scratch, LessonBook(scratch, embedder), progress))
            drawn = list(_suggest(store, scratch, Relations(embedder)))
        finally:
            scratch.ledger.close()
        rolled_back = store.lessons.rolled_back()
        wanted = {each.id for each in store.lessons.in_force()}.union(drawn) - rolled_back
        wanted |= rolled_back if settings.include_withdrawn else set()
        kept = {
            turn_id
            for turn_id, outcome in zip(plan.turn_ids, outcomes, strict=True)
            if outcome in (Exclusion.NO_SIGNAL, Exclusion.UNJUDGED)
        }
        chosen, left_out = [], {}
        for lesson in (each for each in store.lessons.all() if each.id in wanted):
            if settings.filters and kept.isdisjoint(store.lessons.evidence(lesson.id)):
                left_out[lesson.id] = "it comes from none of the turns that the filters chose"
            elif lesson.is_trainable:
                chosen.append(lesson.id)
            else:
                left_out[lesson.id] = _why_untrainable(lesson)
        work.save_syllabus(Syllabus(chosen, left_out, outcomes, scan.corrupt))
    if not chosen:
        work.discard()
        error = nothing_to_train_on(scan, Counter(plan.left_out) + Counter(outcomes))
        raise no_lesson(left_out, error)
    return len(chosen)


def no_lesson(left_out: dict[str, str], error: UserError) -> UserError:
    """The error of a replay with nothing to train on, with why each lesson was left out.

    Prefect keeps it, out of reach of `forget`, so it quotes no lesson.
    """
    lines = [f"Lesson {lesson_id} is left out: {why}." for lesson_id, why in left_out.items()]
    advice = (
        "This method trains lessons only. `openclaw-rl lessons` lists them, and `combine` trains on turns."
    )
    return UserError("\n".join([str(error), *lines, advice]))


def _read(
    config: Config,
    store: Store,
    scan: Scan,
    scratch: Store,
    book: LessonBook,
    progress: Callable[[Json], None],
) -> Iterator[str]:
    """Draw lessons from the plan's turns into `scratch`. Yields each turn's entry of `Syllabus.outcomes`."""
    work = ReplayWork(config)
    turn_ids = work.plan().turn_ids
    for start in range(0, len(turn_ids), _TURNS_AT_ONCE):
        work.require()
        some = turn_ids[start : start + _TURNS_AT_ONCE]
        loaded, skipped = scan.load(some), store.evidence.already_read(some)
        if not config.replay.include_withdrawn:
            skipped |= {turn_id for turn_id, lost in store.feedback.withdrawn(some).items() if lost}
        for turn_id in some:
            if not isinstance(judged := as_planned(loaded.get(turn_id), config, work), JudgedTurn):
                yield judged
                continue
            if turn_id not in skipped:
                _queue_words(scratch, judged)
            yield Exclusion.UNJUDGED if judged.verdict.source is Source.NONE else Exclusion.NO_SIGNAL
        while saying := scratch.lesson_queue.next():
            book.hear(saying)
        progress({"stage": "reading", "done": start + len(some), "total": len(turn_ids), "unit": "turns"})


def _queue_words(scratch: Store, judged: JudgedTurn) -> None:
    """Queue what the person said in a turn. A request that follows a reply is that reply's next state.

    Hints are the person's words only where no judge had a next state to draw any from.
    """
    turn, said, verdict = judged.turn, judged.next_state, judged.verdict
    opens_chat = turn.request_index is not None and all(each["role"] != "assistant" for each in turn.messages)
    scratch.turns.capture(
        replace(
            turn,
            prompt_ids=[],
            tools=[],
            messages=[{"role": "user", "content": turn.request}],
            request_index=0 if opens_chat else None,
        )
    )
    if said and said.role == "user":
        scratch.lesson_queue.put(turn.turn_id, Said.NEXT_STATE, said.text)
    elif not said and verdict.source is Source.FEEDBACK:
        where = Said.WITH_APPROVAL if verdict.reward > 0 else Said.FEEDBACK
        scratch.lesson_queue.put(turn.turn_id, where, " ".join(verdict.hints))


def _suggest(store: Store, scratch: Store, relations: Relations) -> Iterator[str]:
    """Add the lessons in force in `scratch` to the list, and yield their ids.

    The list has the last word: none is added that repeats one that was decided on, or opposes one in force.
    """
    known, in_force = store.lessons.all(), store.lessons.in_force()
    decided = [each for each in known if each.state is not LessonState.SUGGESTED]
    suggested = [each for each in known if each.state is LessonState.SUGGESTED]
    for lesson in scratch.lessons.in_force()[: max(0, MOST_IN_FORCE - len(in_force))]:
        draft = Draft(lesson.text, lesson.when, lesson.kind, LessonState.SUGGESTED, lesson.lasting)
        if relations.same(draft, decided) or relations.opposed(draft, in_force):
            continue
        if same := relations.same(draft, suggested):
            draft = replace(draft, text=same.text, when=same.when)
        with store.ledger.transaction():
            lesson_id = store.evidence.add_replayed(draft, scratch.lessons.evidence(lesson.id))
        if lesson_id:
            yield lesson_id


def _why_untrainable(lesson: Lesson) -> str:
    if lesson.findings and lesson.findings.given_up:
        return f"the trainer has given up on it, since {lesson.findings.detail}"
    return (
        "a fact is never trained" if lesson.kind is LessonKind.FACT else "a wish with an end is never trained"
    )
