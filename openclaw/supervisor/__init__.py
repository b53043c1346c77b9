"""Start, watch and stop the stages' processes. The Prefect tasks and `capture` both run on this.

    command ── flow host ─┬─ Prefect server          command ─┬─ engine
                          ├─ engine                           ├─ gateway
                          └─ gateway, scorer, trainer         └─ scorer

Each line is a pipe that the parent holds open (see `openclaw.stage`), so a process that dies, however it
dies, takes everything to its right along.
"""
