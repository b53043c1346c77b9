"""Run the engine stage: `python -m openclaw.engine [spare|judge|teacher]`. With no role, the policy's."""

import os
import sys
from functools import partial

from openclaw.engine.launch import EngineLost, run_engine
from openclaw.runtime.stage_process import run_stage

if __name__ == "__main__":
    try:
        run_stage(partial(run_engine, role=sys.argv[1] if len(sys.argv) > 1 else None))
    except EngineLost as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        os._exit(1)  # an orderly exit would wait for the model's thread, which may be what hangs
