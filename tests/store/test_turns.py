import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from openclaw.records import Exclusion, NextState, Source, Verdict
from openclaw.store import Store
from openclaw.store.shard_format import read_shard
from tests.support.turns import add_judged, make_turn

THUMBS_UP = Verdict(1.0, source=Source.FEEDBACK)


def stored(store):
    return [row for path in store.data_dir.glob("shards/**/*.arrow") for row in read_shard(path)]


def test_a_turn_whose_ids_and_logprobs_differ_is_not_stored(store):
    with pytest.raises(ValueError, match="log-probability"):
        store.turns.capture(make_turn(response_logprobs=[-1.0]))
    assert store.turns.counts().captured == 0


def test_an_unanswered_turn_is_stored_once_as_unjudged(store):
    store.turns.capture(make_turn(turn_index=store.sessions.next_index("session")))
    store.sessions.expire(idle_s=3600)
    assert Store(store.data_dir).turns.counts().waiting == 1
    for _ in range(2):
        store.sessions.expire(idle_s=0)
        store.sessions.close("session")
        store.shards.seal()
    (row,) = stored(store)
    assert (row.verdict.reward, row.verdict.source, row.next_state) == (0, Source.NONE, None)
    assert store.turns.counts().excluded == {"unjudged": 1}


def test_late_feedback_outranks_the_verdict_and_keeps_the_neighbours(store):
    rated, neighbour = add_judged(store, seal=False), add_judged(store)
    store.turns.mark_trained(store.turns.ready(2), "v1")
    assert store.feedback.give(rated.turn_id, score=1.0)
    store.shards.seal()
    assert {row.turn.turn_id: row.verdict.reward for row in stored(store)} == {
        rated.turn_id: 1,
        neighbour.turn_id: -1,
    }
    assert len(stored(store)) == 2
    assert [row.turn for row in store.turns.ready(9)] == [rated]


def test_the_same_feedback_again_does_not_train_twice(store):
    turn = add_judged(store)
    store.feedback.give(turn.turn_id, score=1.0)
    store.shards.seal()
    store.turns.mark_trained(store.turns.ready(1), "v1")
    assert store.feedback.give(turn.turn_id, score=1.0)
    assert store.turns.counts().trained == 1


def test_feedback_during_a_step_outlives_that_step(store):
    turn = add_judged(store)
    in_training = store.turns.ready(1)
    store.feedback.give(turn.turn_id, score=1.0)
    store.shards.seal()
    store.turns.mark_trained(in_training, "v1")
    assert [row.verdict for row in store.turns.ready(1)] == [THUMBS_UP]


def test_a_slower_judge_cannot_overwrite_feedback(store):
    store.turns.capture(turn := make_turn())
    store.turns.attach_next_state(turn.turn_id, NextState("user", "No."))
    store.feedback.give(turn.turn_id, score=1.0)
    assert store.turns.record_verdict(turn.turn_id, Verdict(-1.0))
    store.shards.seal()
    assert [row.verdict for row in stored(store)] == [THUMBS_UP]


def test_a_batch_is_due_when_full_or_quiet(store):
    assert not store.turns.batch_due(2, quiet_s=0)
    add_judged(store)
    assert not store.turns.batch_due(2, quiet_s=3600)
    assert store.turns.batch_due(2, quiet_s=0)
    add_judged(store)
    assert store.turns.batch_due(2, quiet_s=3600)


def test_a_reward_that_one_method_had_no_use_for_may_teach_another(store):
    add_judged(store, reward=1.0)
    store.turns.exclude(store.turns.ready(1), Exclusion.NO_SIGNAL)
    assert store.turns.any_teaches(by_reward=True)
    assert not store.turns.any_teaches(by_reward=False)


def test_the_counts_add_up_in_any_order_of_events(tmp_path_factory):
    class Events(RuleBasedStateMachine):
        turns = Bundle("turns")

        @initialize()
        def open(self):
            self.store = Store(tmp_path_factory.mktemp("events"), durable=False)
            self.captured, self.consumed = set(), set()

        @rule(target=turns, session=st.sampled_from("ab"))
        def capture(self, session):
            turn = make_turn(session_id=session, turn_index=self.store.sessions.next_index(session))
            self.store.turns.capture(turn)
            self.captured.add(turn.turn_id)
            return turn.turn_id

        @rule(turn=turns, reward=st.sampled_from([-1.0, 0.0, 1.0, None]))
        def answer(self, turn, reward):
            self.store.turns.attach_next_state(turn, NextState("user", "Hm."))
            if reward is not None:
                self.store.turns.record_verdict(turn, Verdict(reward))

        @rule(turn=turns, reward=st.sampled_from([-1.0, 0.0, 1.0]))
        def rate(self, turn, reward):
            assert self.store.feedback.give(turn, score=reward)

        @rule(session=st.sampled_from("ab"))
        def close(self, session):
            self.store.sessions.close(session)

        @rule(reject=st.booleans())
        def seal_and_step(self, reject):
            self.store.shards.seal()
            batch = self.store.turns.ready(2)
            taken = {(row.turn.turn_id, row.revision) for row in batch}
            assert not taken & self.consumed
            self.consumed |= taken
            if reject:
                self.store.turns.exclude(batch, Exclusion.REJECTED)
            else:
                self.store.turns.mark_trained(batch, "v1")

        @invariant()
        def every_turn_is_counted_and_stored_once(self):
            assert self.store.turns.counts().captured == len(self.captured)
            in_shards = [row.turn.turn_id for row in stored(self.store)]
            unsealed = {id_ for (id_,) in self.store.ledger.execute("SELECT turn_id FROM unsealed")}
            assert len(in_shards) == len(set(in_shards))
            assert set(in_shards) | unsealed == self.captured

    run_state_machine_as_test(Events, settings=settings(max_examples=25, stateful_step_count=20))
