import shutil

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from openclaw.observe.export import write_curves
from openclaw.records import Standing, Version
from openclaw.store import Store


def add(store, depth, loss, **changes):
    name = store.versions.new_name(depth)
    store.versions.add(Version(name, "base", depth, 1000.0 + depth, "rl", 4, {"loss": loss}, **changes))


def curve(store, tag, run="online"):
    events = EventAccumulator(str(store.data_dir / "tensorboard" / run)).Reload()
    return [(event.step, event.value) for event in events.Scalars(tag)]


def test_each_version_is_one_point_across_restarts_and_rollbacks(store):
    write_curves(store)
    assert not (store.data_dir / "tensorboard").exists()
    add(store, 1, 0.5)
    add(store, 2, 0.25, standing=Standing.REJECTED)
    write_curves(store)
    add(store, 9, 2.0, origin="replay")
    add(store, 1, float("nan"))
    add(store, 2, 0.125)
    for _ in range(2):
        write_curves(Store(store.data_dir))
    assert curve(store, "train/loss") == [(1, 0.5), (2, 0.25), (4, 0.125)]
    assert curve(store, "version/depth") == [(1, 1), (2, 2), (3, 1), (4, 2)]
    assert curve(store, "version/rejected") == [(1, 0), (2, 1), (3, 0), (4, 0)]
    assert curve(store, "train/loss", "replay") == [(1, 2.0)]


def test_a_crash_in_the_middle_of_a_write_leaves_no_gap_and_no_double(store):
    add(store, 1, 0.5)
    write_curves(store)
    position = store.health.note("curves_online")
    add(store, 2, 0.25)
    add(store, 3, 0.125)
    write_curves(store)
    (file,) = (store.data_dir / "tensorboard" / "online").iterdir()
    file.write_bytes(file.read_bytes()[:-7])
    store.health.set_note("curves_online", position)
    write_curves(store)
    assert curve(store, "train/loss") == [(1, 0.5), (2, 0.25), (3, 0.125)]


def test_a_folder_that_was_removed_is_written_again(store):
    add(store, 1, 0.5)
    write_curves(store)
    shutil.rmtree(store.data_dir / "tensorboard")
    write_curves(store)
    assert curve(store, "train/loss") == [(1, 0.5)]
