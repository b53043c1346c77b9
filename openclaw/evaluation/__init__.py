"""Simulated people, and the demo that they take part in."""
