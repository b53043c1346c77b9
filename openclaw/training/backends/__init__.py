"""Where a step's arithmetic runs: `local` on one device, or `verl` in FSDP2 workers on Ray.

Both implement `base.Backend`, and both compute the same thing: a `workload` of `prefix_groups`, in which each
sample has an `objective` on the `policy`.
"""
