"""The trainer: ready turns in, a published version out."""
