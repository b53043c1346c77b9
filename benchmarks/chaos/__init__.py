"""Kill the loop's processes as three people chat, at random and at each commit point, and audit each store.

    python -m benchmarks.chaos [--seed N] [--short] [--folder PATH]

The seed fixes the order of the kills and what the clients say. Where a process is hit still varies.
"""
