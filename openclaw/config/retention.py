"""Settings that bound the use of disk."""

from pydantic import Field

from openclaw.config.section import Section


class RetentionConfig(Section):
    versions: int = Field(default=20, ge=1)
    """Newest versions whose files are kept, besides the current one, the previous and as many candidates."""
    turn_days: float | None = Field(default=None, gt=0)
    """Turns older than this are erased. Unset, they are kept."""
