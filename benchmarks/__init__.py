"""Measurements and long proofs. docs/benchmarks.md has their methods and results."""
