"""On PYTHONPATH during a chaos run, so that every process SIGKILLs itself at a commit point that is armed.

A point is armed while a file of its name is in $CHAOS_TRIPWIRES. Whoever removes the file dies, so one
arming is one kill. The product has no hook for this: the store's functions are wrapped as it is imported.
"""

import importlib.abc
import importlib.machinery
import os
import signal
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

_thread = threading.local()


def trip(point, last_act=lambda: None):
    try:
        Path(os.environ["CHAOS_TRIPWIRES"], point).unlink()
    except FileNotFoundError:
        return
    last_act()
    os.kill(os.getpid(), signal.SIGKILL)


def about_to_commit(what):
    trip(f"{what}.before-commit")
    _thread.committing = what


def wrap_transactions(ledger):
    original = ledger.transaction

    @contextmanager
    def transaction(self):
        is_outermost = not self._lease().connection.in_transaction
        if is_outermost:
            _thread.committing = None
        with original(self):
            yield
        if is_outermost and _thread.committing:
            trip(f"{_thread.committing}.after-commit")

    ledger.transaction = transaction


def wrap_commit(owner, method, what, only_if=lambda *_: True):
    original = getattr(owner, method)

    def commit(self, *arguments, **keywords):
        with self._ledger.transaction():
            result = original(self, *arguments, **keywords)
            if only_if(*arguments):
                about_to_commit(what)
        return result

    setattr(owner, method, commit)


def wrap_swaps(shards):
    original = shards.swapping

    @contextmanager
    def swapping(self, content, turn_ids, old=()):
        with original(self, content, turn_ids, old):
            yield
            about_to_commit("replace" if old else "seal")

    shards.swapping = swapping


def wrap_renames():
    original = Path.rename

    def rename(self, target):
        what = "shard" if Path(target).suffix == ".arrow" else None
        what = "candidate" if Path(target).parent.name == "versions" else what
        if what:
            file = self / "adapter_model.safetensors" if self.is_dir() else self
            trip(f"{what}.half-written", lambda: os.truncate(file, file.stat().st_size // 2))
            trip(f"{what}.before-rename")
        result = original(self, target)
        if what:
            trip(f"{what}.after-rename")
        return result

    Path.rename = rename


class StoreFinder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name != "openclaw.store":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_wrap(store):
            execute(store)
            wrap_transactions(store.Ledger)
            wrap_commit(store.Turns, "capture", "capture")
            wrap_commit(store.Versions, "publish", "publish")
            wrap_commit(store.Evidence, "add", "draw", lambda _, draft, *rest: draft.state == "noted")
            wrap_commit(store.Examples, "put", "example")
            wrap_commit(store.Versions, "return_to_root", "retreat")
            wrap_swaps(store.Shards)
            wrap_renames()

        spec.loader.exec_module = execute_and_wrap
        return spec


sys.meta_path.insert(0, StoreFinder())
