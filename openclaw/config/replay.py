"""Settings of offline replay."""

from openclaw.config.section import Section


class ReplayConfig(Section):
    pass
