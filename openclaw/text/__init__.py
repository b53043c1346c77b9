"""Text as people send it: their files, half surrogate pairs, and secrets."""
