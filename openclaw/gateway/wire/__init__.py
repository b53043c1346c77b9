"""One adapter for each API: its request into a `ChatRequest`, and a `Reply` into its answer."""
