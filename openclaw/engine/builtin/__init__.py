"""A model server on Transformers, for machines without vLLM. It speaks the same routes."""
