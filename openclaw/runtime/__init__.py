"""Start, watch and stop the stages' processes. The Prefect tasks and `capture` both run on this.

    up ───────────────── flow ─┬─ engine                       capture ─┬─ engine
    deploy ── worker ─── flow ─┤                                        ├─ gateway
                               └─ gateway, scorer, trainer              └─ scorer
    replay, eval ─────── flow ─── job                         launcher ─── Prefect server

A process that dies, however it dies, takes everything to its right along: its children follow a pipe that it
holds open (see `stage_process`). The launcher follows a lock that all the commands with a flow share.
"""
