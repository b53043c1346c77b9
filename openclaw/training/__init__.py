"""The trainer: judged turns in, a new version out.

Read `loop` (whose turn it is), `turn_loop` (the online source of batches), `batch`, `step`, `methods` and
`backends`, in that order. `replay` is the offline source of batches, which also rebuilds after `forget`.
Either source hands a `Batch` to the one `Step`, and decides what becomes of its `Update`. The step asks the
method for samples and a loss, and runs them on a backend. `teacher` and `losses` serve the methods, and
`memory` serves `doctor`.
"""
