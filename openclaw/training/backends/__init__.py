"""The backends, which hold the model and compute a step: `local` on one device, `verl` with FSDP2 on Ray.

Read `base` (the interface) and `local` first. Both backends then run the same code: `workload` turns a batch
into losses, `policy` is the model's forward pass, and `policies` has its two kinds. `prefix_groups` computes
a shared prompt prefix once, and `packing` runs many short samples in one pass.
"""
