"""The engine: one HTTP client, the door in front of it, the vLLM launcher and the built-in server."""
