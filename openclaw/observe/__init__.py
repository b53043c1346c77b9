"""Read-only views of the store, for people and for other tools.

`status`, `overview` and `conversations` feed the dashboard and the terminal. `summary` gives whole sessions
in the format of `summary_schema`. `metrics` serves Prometheus, and `export` writes to TensorBoard and,
through `insight`, to RL-Insight.
"""
