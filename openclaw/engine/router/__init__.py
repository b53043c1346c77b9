"""The router, which runs in the gateway's process and passes each request to a replica of the engine.

Read in this order:

- `server`: `Router`, its HTTP routes for the other stages, and the alerts that it raises.
- `routing`: choosing a replica for a request, waiting for one, and retrying.
- `replica`: one engine's state and health checks.
- `adapters`: the names of people's versions on an engine, and the bound on those that are loaded.
- `full_weights`, `rotation`: versions that are whole checkpoints, and which replica reloads which.
- `warm_up`: having a new version read the conversations in progress.
- `watchdog`: telling a hung engine from a busy one.
- `client`: how the scorer, the trainer and the gate reach the router.
"""
