"""The engine: one HTTP client, the router in front of it, the vLLM launcher and the built-in server."""
