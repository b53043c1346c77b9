"""Promote, import and export versions at the user's request."""

import json
import shutil
import time
from pathlib import Path

from openclaw.config import Config
from openclaw.engine.client import EngineError
from openclaw.engine.probe import ProbeScores
from openclaw.engine.router.client import replica_clients, router_client
from openclaw.errors import UserError
from openclaw.gate.checks import Gate
from openclaw.gate.lessons import LessonExam
from openclaw.lessons.curriculum import Curriculum, split
from openclaw.lessons.scope import Scopes
from openclaw.lessons.teacher import Model, Teacher, past_reasoning
from openclaw.model.codec import Codec
from openclaw.model.embedding import Embedder
from openclaw.records import BASE, Check, LessonState
from openclaw.store import Store
from openclaw.store.version_files import (
    ADAPTER_FILES,
    OPTIMIZER_FILES,
    VERSION_NAME,
    damage,
    kind_of,
    read_manifest,
)

EXAM_SEED = 0
"""Of the lessons' exam at a promotion. A replay uses it too, so it can tell what the gate will find."""


async def promote(store: Store, codec: Codec, config: Config, name: str) -> None:
    """Make `name` the serving version. Unless the gate has accepted it before, it is examined first."""
    if store.versions.needs_gate(name):
        store.versions.require_nothing_withdrawn(name)
        _check_shape(store, config, name)
        try:
            async with replica_clients(store) as replicas:
                checks = await Gate(config, store, codec).examine(replicas, name)
            if config.gate.enabled and all(check.passed for check in checks):
                checks += await _examine_lessons(store, codec, config, name)
        except EngineError as error:
            raise UserError(f"The gate could not examine {name}. {error}") from error
        store.versions.record_checks(name, checks)
    store.versions.promote(name)


async def _examine_lessons(store: Store, codec: Codec, config: Config, name: str) -> list[Check]:
    """The checks of a version's lessons. Its root is the teacher, since no other need be running."""
    held, inherited = map(store.lessons.held_by, (name, store.versions.require(name).parent))
    lessons = [
        each for each in store.lessons.all() if each.id in held and each.state is not LessonState.DROPPED
    ]
    if not lessons:
        return []
    scopes = Scopes(Embedder.load(config.lessons.embedder))
    async with router_client(store) as router:
        root = Model(router, store.lessons.root_of(name))
        teacher = Teacher(config, store, await past_reasoning(codec, router), root, root)
        splits = {each.id: await split(each, store, scopes, teacher) for each in lessons}
        noted = store.lessons.held_with_note(name)
        curriculum = Curriculum(lessons, scopes, splits, noted, store.lessons.given_up())
        exam = LessonExam(teacher, curriculum, name, EXAM_SEED)
        checks = await exam.run(new := [each for each in curriculum.lessons if each.id not in inherited])
    if all(check.passed for check in checks):
        for lesson in new:
            store.lessons.record_findings(lesson.id, exam.findings(lesson))
    return checks


def _check_shape(store: Store, config: Config, name: str) -> None:
    """Refuse a version that the trainer could not continue: another LoRA shape, or no optimizer state."""
    store.versions.require_servable(name)
    folder, lora = store.versions.folder(name), config.train.lora
    if kind_of(folder) == "full":  # its manifest lists its files
        return
    try:
        saved = json.loads((folder / "adapter_config.json").read_text())
        (folder / OPTIMIZER_FILES["lora"]).stat()
        rank, alpha = saved["r"], saved["lora_alpha"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{folder} is not a whole version ({error}).") from error
    if (rank, alpha) != (lora.rank, lora.alpha):
        raise UserError(
            f"{name} has another shape than the loop's adapter. Give both the loop and this command "
            f"train.lora.rank={rank} train.lora.alpha={alpha}, once the loop serves `base`."
        )


def export_adapter(store: Store, name: str, folder: Path) -> None:
    """Write the files that PEFT and vLLM load, without the optimizer's state."""
    if name == BASE:
        raise UserError("The base model has no adapter. Name a version that `openclaw-rl versions` lists.")
    source = store.versions.folder(store.versions.require(name).name)
    if kind_of(source) == "full":
        raise UserError(f"{name} has full weights, and so no adapter. `openclaw-rl export model` writes it.")
    if taken := [file for file in ADAPTER_FILES if (folder / file).exists()]:
        raise UserError(f"{folder / taken[0]} exists already. Name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in ADAPTER_FILES:
            shutil.copyfile(source / file, folder / file)
    except OSError as error:
        raise UserError(f"Cannot write the adapter to {folder}: {error.strerror}.") from error


def adopt(store: Store, folder: Path) -> str:
    """Copy in a folder of another `data_dir`'s `versions/`, as a candidate. Returns its name."""
    if (manifest := read_manifest(folder)) is None or not VERSION_NAME.fullmatch(manifest.name):
        raise UserError(f"{folder} is not a version: copy a whole folder from <data_dir>/versions.")
    if problem := damage(folder):
        raise UserError(f"{folder} is damaged: {problem}. Copy it again.")
    ours = store.models.current()
    # A whole checkpoint matches its own probe, whatever its base. A folder's path differs between machines.
    if kind_of(folder) == "full" and ours and Path(manifest.model or "").name != Path(ours).name:
        raise UserError(f"{folder} was trained from {manifest.model}, and this data_dir is for {ours}.")

    name = manifest.name
    if store.versions.get(name) is None:
        ProbeScores.load(folder)  # must be readable: the gate compares it with the engine's scores
        if folder.resolve() != store.versions.folder(name).resolve():  # or the user has copied it in already
            store.versions.remove_files(name)
            with store.versions.write(name, manifest.parent) as draft:
                shutil.copytree(folder, draft, dirs_exist_ok=True)
        store.versions.add(manifest.as_candidate(time.time()))
    return name
