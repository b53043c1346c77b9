"""Simulated people, and the measures of what a model has learned from them or lost."""
