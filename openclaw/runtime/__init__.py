"""Starts, watches and stops the stages' processes, under Prefect (`tasks/`) or without it (`capture`).

    up ───────────────── flow ─┬─ engine                       capture ─┬─ engine
    deploy ── worker ─── flow ─┤                                        ├─ gateway
                               └─ gateway, scorer, trainer              └─ scorer
    replay, eval ─────── flow ─── job                         launcher ─── Prefect server

When a process ends, even by SIGKILL, everything to its right ends too. In reading order:

    stages          which stages there are
    preparing       the checks before they start
    supervisor      one attempt of a stage, the count of consecutive crashes, and the order of shutdown
    processes       the parent's side of a child process: its start, its log and its end
    stage_process   the child's side: it reads its settings, and exits when its parent does
    environment     the children's variables, and keeping keys out of Prefect's parameters
    prefect_server  the Prefect server that the commands on one `data_dir` share
    event_log       new versions and alerts, for the terminal and Prefect's UI
    signals         Ctrl-C and its equivalents
    stopping        ending a loop from another process
    concurrency     helpers for coroutines and threads
"""
