"""The trainer: judged turns in, a version out.

`loop` (online) and `replay` (offline, which also rebuilds after `forget`) are the sources of batches. Each
hands a `batch.Batch` to the one `step`, and decides what becomes of its update. The step asks one of the
`methods` what to train on and with which loss, and runs that on one of the `backends`.
"""
