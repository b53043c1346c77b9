"""Lessons, measured through the whole product. `cases` has the data, `run` the steps."""
