"""A moment as people type it."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from openclaw.errors import UserError

_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(h|hours?|d|days?|w|weeks?|months?|y|years?)(?: ago)?")
_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "m": 30, "y": 365}
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"]
_FORMATS = [date + time for date in _DATES for time in ("", " %H:%M", " %H:%M:%S")] + [
    "%Y-%m",
    "%B %Y",
    "%b %Y",
]


def read_moment(text: str, now: datetime) -> datetime:
    """In local time unless it names a zone. A day means its start. 01/03/2026 is ambiguous, and refused."""
    words = " ".join(re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,", " ", text.lower()).split())
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if named := {"now": now, "today": today, "yesterday": today - timedelta(1)}.get(words):
        return named.astimezone()
    with suppress(OverflowError, ValueError):
        if span := _SPAN.fullmatch(words):
            return (now - timedelta(float(span[1]) * _DAYS[span[2][0]])).astimezone()
        return datetime.fromisoformat(words.upper()).astimezone()
    for form in _FORMATS:
        with suppress(OverflowError, ValueError):
            return datetime.strptime(words, form).astimezone()
    raise UserError(
        f"Cannot tell what date {text!r} is. Write it as 2026-03-01, '2026-03-01 14:30', '1 March 2026', "
        "yesterday or '30 days ago'."
    )
