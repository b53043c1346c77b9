"""How many conversations each method needs, and what else moves. docs/benchmarks.md has the method."""
