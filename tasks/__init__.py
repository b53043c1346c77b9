"""Prefect tasks. Each starts, watches and retries one stage; what a stage does is in `openclaw`."""
