"""Settings of the gate."""

from openclaw.config.section import Section


class GateConfig(Section):
    pass
