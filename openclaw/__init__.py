"""OpenClaw-RL: a self-hosted model that learns from what you say to it."""

import os
from typing import Any

__all__ = ["get_summary"]


def get_summary(
    session_id: str, data_dir: str | os.PathLike[str] = "openclaw-data", person: str = "default"
) -> dict[str, Any]:
    """The summary of a live or ended session, read from `data_dir` whether or not anything is running.

    Raises `FileNotFoundError` if nothing has run there, and `KeyError` if it has no such person, or they
    have no such session.
    """
    from pathlib import Path

    from openclaw.observe.summary import SessionSummary, UnknownSession
    from openclaw.store import Store
    from openclaw.store.people import People, UnknownPerson

    folder = Path(data_dir).expanduser().absolute()
    if not Store.exists(folder):
        raise FileNotFoundError(f"Nothing has run on {folder} yet. Pass the data_dir of the gateway.")
    try:
        summary = SessionSummary(People(Store(folder)).store(person), session_id)
    except UnknownPerson as error:
        raise KeyError(str(error)) from None
    except UnknownSession:
        raise KeyError(
            f"{folder} has no session {session_id!r}. `openclaw-rl sessions` lists them."
        ) from None
    return summary.json()
