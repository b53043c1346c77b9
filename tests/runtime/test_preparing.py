"""Full weights are refused, with the reason, where they cannot work."""

import pytest

from openclaw.config import load_config
from openclaw.config.machine import Machine
from openclaw.errors import UserError
from openclaw.runtime.preparing import prepare
from openclaw.runtime.stages import LOOP
from openclaw.store.people import People
from tests.support.exporting import publish_adapter
from tests.support.loop import free_port


@pytest.fixture
def start(store, tiny_model):
    usual = (
        f"model.name={tiny_model}",
        "model.device=cpu",
        f"gateway.port={free_port()}",
        "train.weights=full",
    )
    return lambda *overrides: prepare(load_config([*usual, *overrides]), store, LOOP)


@pytest.mark.parametrize(
    ("setting", "why"),
    [
        ("retention.full_gb=0.1", "4 must fit in retention.full_gb"),
        ("retention.full_gb=1e9", "The disk has"),
        ("model.dtype=float16", "overflow"),
        ("train.quantize=nf4", "freezes the weights"),
        ("engine.url=http://127.0.0.1:1", "two replicas"),
    ],
)
def test_a_setting_that_rules_them_out_is_named(start, store, setting, why):
    with pytest.raises(UserError, match=why):
        start(setting)
    assert store.versions.kind() == "lora"


def test_there_must_be_room_for_the_spare_engine_and_the_optimizer(start, monkeypatch):
    monkeypatch.setattr(Machine, "find", lambda: Machine(memory_gb=4))
    with pytest.raises(UserError, match=r"spare engine.*of main memory, which has 4"):
        start()


def test_they_are_for_one_person(start, store):
    People(store).add("sam")
    with pytest.raises(UserError, match="this data_dir has several"):
        start()


def test_an_adapter_is_not_left_behind_unasked_nor_served_among_them(start, store, tiny_model):
    adapter = publish_adapter(store, tiny_model)
    with pytest.raises(UserError, match=f"{adapter} is an adapter.*rollback base"):
        start()
    store.versions.promote("base")
    start()
    with pytest.raises(UserError, match=r"start it with train.weights=lora"):
        store.versions.promote(adapter)
