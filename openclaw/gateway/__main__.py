from openclaw.gateway.server import run_gateway
from openclaw.stage import run_stage

if __name__ == "__main__":
    run_stage(run_gateway)
