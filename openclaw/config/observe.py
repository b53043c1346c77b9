"""Settings of what is exported for other tools to show."""

from openclaw.config.section import Section


class ObserveConfig(Section):
    pass
