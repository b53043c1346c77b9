"""An import, from a path to its report."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from openclaw.errors import UserError
from openclaw.history.conversations import Conversation, Skip, Skipped
from openclaw.history.drawing import MentionFinder, RememberingEmbedder
from openclaw.history.files import Log, Unreadable, find_logs
from openclaw.history.formats import CLAUDE, MESSAGES, Format, format_of
from openclaw.history.suggesting import Suggester
from openclaw.model.embedding import Embedder
from openclaw.records import Json
from openclaw.store import Store
from openclaw.text.client_rules import ClientRules

OnProgress = Callable[[str, int, int], None]
"""Is told a stage, and how much of how much is done."""

_KNOWN = (
    "`import` reads an export of ChatGPT or Claude (the zip, or its conversations.json), the session logs of "
    "Claude Code, Codex or OpenClaw, and JSON Lines of messages that have a `role` and a `content`."
)


@dataclass(frozen=True)
class History:
    """The logs under a path."""

    logs: list[tuple[Log, Format]]
    skipped: Skipped
    account: str | None

    def import_into(self, store: Store, embedder: Embedder, rules: ClientRules, progress: OnProgress) -> Json:
        """Returns the report, in which `lessons` are ids, most repeated first."""
        embedder, known = RememberingEmbedder(embedder), {each.id for each in store.lessons.all()}
        finder = MentionFinder(store, embedder, rules, self.skipped)
        formats: Counter[str] = Counter()
        total, done = sum(log.size for log, _ in self.logs), 0
        for log, kind in self.logs:
            for conversation in self._conversations(log, kind):
                before = finder.messages
                finder.read(kind.name, conversation)
                formats[kind.name] += finder.messages > before
                progress("reading", done + log.done, total)
            done += log.size
        finder.finish()
        progress("reading", total, total)
        outcomes = Suggester(store, embedder, partial(progress, "comparing")).suggest()
        for reason in (each for each in outcomes if isinstance(each, Skip)):
            self.skipped.add(reason)
        lesson_ids = list(dict.fromkeys(each for each in outcomes if isinstance(each, str)))
        return {
            "formats": dict(formats),
            "conversations": formats.total(),
            "messages": finder.messages,
            "new_messages": finder.new_messages,
            "suggested": len(set(lesson_ids) - known),
            "lessons": lesson_ids,
            "skipped": self.skipped.document(),
        }

    def _records(self, log: Log) -> Iterator[object]:
        """They end where the file breaks, so that the conversation that was open there is still read."""
        try:
            yield from log.records(partial(self.skipped.add, Skip.BROKEN_RECORD))
        except Unreadable as error:
            self.skipped.add(Skip.BROKEN_FILE, str(error))

    def _conversations(self, log: Log, kind: Format) -> Iterator[Conversation]:
        for conversation in kind.read(self._records(log)):
            if conversation is None:
                self.skipped.add(Skip.BROKEN_RECORD, log.name)
            elif self.account and kind is CLAUDE and conversation.account != self.account:
                yield replace(conversation, skip=Skip.SOMEBODY_ELSE)
            else:
                yield conversation


@contextmanager
def open_history(path: Path, account: str | None = None) -> Iterator[History]:
    """Raises `UserError` if there is nothing to import. Nothing has been stored by then."""
    if not (path.is_file() or path.is_dir()):
        raise UserError(f"{path} is no file or folder." if path.exists() else f"{path} does not exist.")
    skipped, problems = Skipped(), list[str]()
    with ExitStack() as stack:
        found: list[tuple[Log, Format | None]] = []
        for log in find_logs(path, stack, problems.append):
            try:
                found.append((log, format_of(log.records())))
            except Unreadable as error:
                problems.append(str(error))
        # Beside a client's own logs, plain messages are some data set that its agent worked on.
        wanted = {kind for _, kind in found if kind not in (None, MESSAGES)} or {MESSAGES}
        logs = [(log, kind) for log, kind in found if kind and kind in wanted]
        if not logs:
            raise UserError(
                f"Cannot read {problems[0]}." if problems else f"{path} holds no chat log. {_KNOWN}"
            )
        for problem in problems:
            skipped.add(Skip.BROKEN_FILE, problem)
        for log, kind in found:
            if kind not in wanted:
                skipped.add(Skip.DATA_FILE if kind else Skip.UNKNOWN_FILE, log.name)
        _check_account(path, [log for log, kind in logs if kind is CLAUDE], account)
        yield History(logs, skipped, account)


def _check_account(path: Path, exports: list[Log], chosen: str | None) -> None:
    """The export of a Claude team has all its members' conversations."""
    accounts: Counter[str] = Counter()
    for log in exports:
        with suppress(Unreadable):  # the import itself names it
            accounts.update(each.account for each in CLAUDE.read(log.records()) if each and each.account)
    listed = "".join(f"\n  {name!r}: {count}" for name, count in accounts.most_common(20))
    if chosen is None and len(accounts) > 1:
        raise UserError(
            f"{path} holds the conversations of {len(accounts)} accounts. Choose one with --account ID. "
            f"The export's users.json says whose each is.{listed}"
        )
    if chosen is not None and chosen not in accounts:
        raise UserError(f"{path} holds no conversation of the Claude account {chosen!r}.{listed}")
