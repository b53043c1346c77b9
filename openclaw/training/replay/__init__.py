"""Offline replay: the training step on batches from shards alone, ending in a candidate version."""
