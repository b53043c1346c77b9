"""Offline replay: run the training step on turns from shards, and store the result as a candidate version.

Read `hosting` (the lock, the selection and the engines), `plan` (turns into batches) and `run` (the steps).
"""
