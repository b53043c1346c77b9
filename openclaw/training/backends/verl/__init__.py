"""The `verl` backend: verl's FSDP2 engine in Ray workers.

Read `driver` (the `Backend`, in the trainer's process), `worker_group` (all ranks) and `worker` (one rank).
`cluster` starts or joins Ray, and `hooks` sets verl up in each worker process.
"""
