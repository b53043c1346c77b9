"""Settings of the demo."""

from pydantic import Field

from openclaw.config.section import Section


class DemoConfig(Section):
    persona: str = "prose"
    """The simulated person: a shipped persona, or the path of a YAML file."""
    conversations: int = Field(default=24, ge=1)
    """The most conversations to hold. The demo stops sooner once the person is content."""
    seed: int = 0
    """Seeds the order of the questions and the sampling."""
