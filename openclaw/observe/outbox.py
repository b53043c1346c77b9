"""The queue of turns for RL-Insight lives in `openclaw.store.outbox`."""

from openclaw.store.outbox import Outbox

__all__ = ["Outbox"]
