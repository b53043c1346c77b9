"""Measure what a model learns from simulated people, and what it loses.

A `scenario` has one of the `personas` talk to one of the `subjects`. The `demo`, `compare_versions` and
`compare_methods` are built from scenarios, and the last two end in `reports`.
"""
