import pytest

from benchmarks.chaos.plan import COMMIT_POINTS, MODULES, lives
from benchmarks.chaos.run import PASSES, Chaos


def test_the_full_plan_hits_every_process_and_commit_point_and_follows_its_seed():
    plan = lives(0, short=False)
    kills = [kill for life in plan for kill in life]
    assert set(kills) == {*COMMIT_POINTS, *MODULES, "command"}
    assert len(kills) >= 50
    assert plan == lives(0, short=False) != lives(1, short=False)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_kills_under_load_lose_nothing_and_repeat_nothing(tmp_path):
    chaos = Chaos(tmp_path, seed=0, short=True)
    report = chaos.run()
    assert report["problems"] == []
    assert (report["kills"], report["lessons"]) == (11, 2)
    assert sum(report["versions"].values()) >= 3 and sum(map(bool, report["versions"].values())) >= 2
    assert report["trained"] < report["received_whole"] <= report["stored"] < report["requests"]

    # The audit would have noticed.
    assert "Adam has taken" in chaos.audit(PASSES + 1)[0]
    store, other = chaos.stores["second"], chaos.stores["third"]
    store.ledger.execute("INSERT INTO version_turns SELECT turn_id, 'again', 0, 0 FROM version_turns LIMIT 1")
    store.ledger.execute("DELETE FROM version_lessons")
    for shard in store.shards.folder.rglob("*.arrow"):
        shard.rename(other.shards.folder / shard.name)
    problems = " ".join(chaos.audit(PASSES))
    assert "taught 2 times" in problems and "is in 0 versions" in problems
    assert "received whole and is not stored" in problems
    assert "third: they never asked" in problems and "is of second" in problems
