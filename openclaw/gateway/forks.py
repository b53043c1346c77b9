"""Decide which answer a reply keeps, when several requests go on from it with different words.

A client's background call looks like the person's next message, and comes before it. So the latest answer
stands for now, and the branch on which the person speaks next wins.

The other branches are then excluded as `background`, and the verdict and lessons that came from their words
are withdrawn. A branch on which the person has spoken, or that they rated, is never dropped. A message that
they edited away cannot be told from a background call, and is dropped like one.
"""

from openclaw.gateway.habits import Habits
from openclaw.gateway.linking import Placement
from openclaw.gateway.transcript import read_transcript
from openclaw.records import NextState, Turn
from openclaw.store import Store
from openclaw.store.lesson_queue import Said
from openclaw.store.reading import Words
from openclaw.text.client_rules import ClientRules


def answer(store: Store, rules: ClientRules, habits: Habits, placement: Placement) -> None:
    """Hand a request's next state to the reply that it continues. Call it outside a transaction."""
    turn_id, said, forks = placement.parent_id, placement.next_state, store.sessions.forks
    if not (turn_id and said):
        return
    if not forks.is_answered(turn_id):
        if placement.earlier_words:
            _narrow(store, turn_id, placement.earlier_words)
        if placement.earlier_results:
            _give_back(store, turn_id, placement.earlier_results)
        store.sessions.replies.answer(turn_id, said)
    elif not placement.skips:  # or the lines that were skipped may have been its answer
        _contest(store, turn_id, said)
    if said.role == "user":
        for fork in forks.open_before(turn_id):
            _settle(store, rules, habits, fork, turn_id)


def hold_back_requests(store: Store, turn_id: str) -> None:
    """While no branch of this reply has won, lessons are drawn only from the one that is its next state."""
    forks = store.sessions.forks
    branches = forks.branches(turn_id) if forks.is_open(turn_id) else []
    if not any(branch.spoken_on for branch in branches):
        for branch in branches:
            store.lesson_queue.cancel(branch.turn_ids[0], Said.REQUEST)


def _narrow(store: Store, turn_id: str, words: str) -> None:
    """Only these words of what the turn was asked were the person's. Take back what came of the rest."""
    opening, parent_id = store.sessions.forks.opening_of(turn_id)
    if all(turn.request == words for turn in store.reader.words([opening])):
        return
    for parent in list(store.reader.words([parent_id] if parent_id else [])):
        if parent.next_state and words in parent.next_state.text and words != parent.next_state.text:
            _replace_answer(store, parent.turn_id, NextState("user", words))
    with store.ledger.transaction():
        store.lesson_queue.cancel(opening, Said.REQUEST)
        store.evidence.withdraw(opening, Said.REQUEST)
        store.lesson_queue.put(opening, Said.REQUEST, words)


def _give_back(store: Store, turn_id: str, results: NextState) -> None:
    """The turn was asked by tools alone. Take back what came of the words that the client added to theirs."""
    opening, parent_id = store.sessions.forks.opening_of(turn_id)
    if opening != turn_id:
        return
    asked = tuple(turn.request for turn in store.reader.words([turn_id]))
    for parent in list(store.reader.words([parent_id] if parent_id else [])):
        if parent.next_state and parent.next_state.text.endswith(asked):  # and not another branch's words
            _replace_answer(store, parent.turn_id, results)
    with store.ledger.transaction():
        store.lesson_queue.cancel(turn_id, Said.REQUEST)
        store.evidence.withdraw(turn_id, Said.REQUEST)


def _contest(store: Store, turn_id: str, said: NextState) -> None:
    forks, reply = store.sessions.forks, next(store.reader.words([turn_id]), None)
    held = reply.next_state if reply else None
    if held is None or held == said or held.role == said.role == "tool":
        return
    forks.set_open(turn_id, True)
    if store.sessions.replies.answer(turn_id, said):  # it extends the earlier words
        return
    if said.role == "user" and not any(branch.spoken_on for branch in forks.branches(turn_id)):
        hold_back_requests(store, turn_id)
        _replace_answer(store, turn_id, said)


def _settle(store: Store, rules: ClientRules, habits: Habits, fork: str, spoken_to: str) -> None:
    """The person has answered the turn `spoken_to`. If that lies beyond the fork, its branch has won."""
    branches = {branch.turn_ids[0]: branch for branch in store.sessions.forks.branches(fork)}
    won = [first for first, branch in branches.items() if spoken_to in branch.turn_ids]
    winner, reply = next(store.reader.turns(won), None), next(store.reader.words([fork]), None)
    if not (winner and reply):
        return
    said = _said(winner.turn, rules)
    rivals = [
        (first.request, branches[first.turn_id])
        for first in store.reader.words(list(branches))
        if _is_rival(first, reply, winner.turn, said)
    ]
    if said and said != reply.next_state and not any(branch.spoken_on for _, branch in rivals):
        _replace_answer(store, fork, said)
    for words, branch in rivals:
        if not (branch.spoken_on or branch.rated):
            habits.dropped(words, fork)
            for turn_id in branch.turn_ids:
                store.turns.make_side(turn_id)
    store.sessions.forks.set_open(fork, False)


def _is_rival(first: Words, reply: Words, winner: Turn, said: NextState | None) -> bool:
    """Whether a branch opens with words of its own: not a retry, a stopped reply or a tool's result."""
    own = said.text.split("\n\n") if said and said.role == "user" else []
    return first.request not in (reply.request, winner.request, *own)


def _said(turn: Turn, rules: ClientRules) -> NextState | None:
    """The next state that a stored turn's request carried. Linking may have narrowed its words."""
    transcript = read_transcript(turn.messages, rules)
    if transcript.request == turn.request:
        return transcript.next_state
    return NextState("user", turn.request) if turn.request_index in transcript.said else transcript.results


def _replace_answer(store: Store, turn_id: str, said: NextState) -> None:
    store.turns.withdraw_next_state(turn_id)
    store.sessions.replies.answer(turn_id, said)
