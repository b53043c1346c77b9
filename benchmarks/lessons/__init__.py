"""Lessons that are said once, measured through the whole product. See `python -m benchmarks.lessons --help`."""
