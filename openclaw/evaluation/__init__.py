"""Measure what a model learns from simulated people, and what it loses.

Read `personas` (what a person wants, and asks from `problems`), `subjects` (what they talk to) and `scenario`
(the conversations). `demo`, `compare_versions` and `compare_methods` are built from scenarios, and the last
two end in `reports` and a `plot`. `servers` finds or starts what they talk to.
"""
