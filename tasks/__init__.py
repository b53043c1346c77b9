"""The Prefect tasks of each flow in `flows/`, in a file of the same name. The work itself is in `openclaw`.

Every task sets `persist_result=False`, which also turns Prefect's caching off: the state is in our store.
"""

import logging

from prefect.exceptions import CancelledRun


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], CancelledRun))


# Under a worker, Prefect logs a flow that returns `Cancelled` as an unexpected exception, with a traceback.
logging.getLogger("prefect.flow_runs").addFilter(_is_not_cancellation)
