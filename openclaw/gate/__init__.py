"""The gate: the checks that a version must pass before it serves.

Read `checks` first: whether the engine reproduces the trainer (`engine.probe`), and whether the replies have
collapsed. `lessons` checks what a version was taught. `promote` runs both on a version that the user chose,
and copies versions in and out.
"""
