"""Settings of evaluation."""

from openclaw.config.section import Section


class EvalConfig(Section):
    pass
