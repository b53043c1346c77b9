"""The `verl` backend: verl's FSDP2 engine in Ray workers. `driver.VerlBackend` is the way in."""
