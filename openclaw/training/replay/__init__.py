"""Offline replay: the same trainer, fed from shards alone, ending in a candidate version."""
