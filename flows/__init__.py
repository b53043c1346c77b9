"""Prefect flows. They supervise, and are never in the path of a request."""
