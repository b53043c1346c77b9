"""OpenClaw-RL: a self-hosted model that learns from what you say to it."""

import os
from typing import Any

__all__ = ["get_summary"]


def get_summary(session_id: str, data_dir: str | os.PathLike[str] = "openclaw-data") -> dict[str, Any]:
    """The summary of a live or ended session, read from `data_dir` whether or not anything is running.

    Raises `FileNotFoundError` if nothing has run there, and `KeyError` if it has no such session.
    """
    from pathlib import Path

    from openclaw.observe.summary import SessionSummary, UnknownSession
    from openclaw.store import Store

    folder = Path(data_dir).expanduser().absolute()
    if not Store.exists(folder):
        raise FileNotFoundError(f"Nothing has run on {folder} yet. Pass the data_dir of the gateway.")
    try:
        summary = SessionSummary(Store(folder), session_id)
    except UnknownSession:
        raise KeyError(
            f"{folder} has no session {session_id!r}. `openclaw-rl sessions` lists them."
        ) from None
    return summary.json()
