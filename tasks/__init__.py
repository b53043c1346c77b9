"""Prefect tasks. Each starts, watches and retries one stage; what a stage does is in `openclaw`."""

import logging

from prefect.exceptions import CancelledRun


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], CancelledRun))


# Under a worker, Prefect logs a flow that returns `Cancelled` as an unexpected exception, with a traceback.
logging.getLogger("prefect.flow_runs").addFilter(_is_no_cancellation)
