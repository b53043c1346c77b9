"""Kill the loop's processes under chat load, at random and at each commit point, and audit what is stored.

    python -m benchmarks.chaos [--seed N] [--short] [--folder PATH]

The seed fixes the order of the kills and what the clients say. Where a process is hit still varies.
"""
