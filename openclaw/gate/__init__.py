"""The gate: the checks that a version must pass before it serves.

Read `checks` first. `probe` is its first check, that the engine reproduces the trainer. `promote` runs the
gate on a version that the user chose, and copies versions in and out.
"""
