"""Kill the loop's processes as three people chat, at random and at each commit point, and audit each store.

    python -m benchmarks.chaos [--seed N] [--short] [--folder PATH]

The seed fixes the order of the kills and what the clients say. Where a process is hit still varies.

It runs `opd` on a tiny random model, and then `distill`. It fails unless, in each person's store:

- every reply that a client received whole is stored once, with its acknowledged feedback;
- every turn, wish and version is their own;
- ledger, shards and counts agree, no turn was trained on twice, and the versions form one chain;
- each wish is one lesson in one version, and no process or untracked file is left.
"""
