import gc

import uvloop

from openclaw.gateway.server import run_gateway
from openclaw.runtime.stage_process import run_stage

if __name__ == "__main__":
    # A collection holds up every stream, so it skips what was imported, and most requests end without one.
    gc.freeze()
    gc.set_threshold(10_000)
    run_stage(run_gateway, uvloop.new_event_loop)
