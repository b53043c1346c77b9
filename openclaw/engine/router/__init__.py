"""The router, which runs in the gateway's process and passes each request to a replica of the engine."""
