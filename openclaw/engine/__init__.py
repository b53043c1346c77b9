"""Inference: token ids in, token ids and log-probabilities out, over vLLM's HTTP API.

Read in this order:

- `protocol`, `client`: the requests that we send to any engine, and the checks on its answers.
- `router`: sits in front of the engine's replicas. Every request passes through it.
- `probe`: whether an engine serves the weights that the trainer scored.
- `plan`, `launch`: the engine stage, which starts a server and exits if that dies or hangs.
- `vllm`, `builtin`: the two servers that it can start. `vllm_install` installs the first, and
  `vllm_cpu_worker` runs inside it.
- `http_server`: the Uvicorn setup shared by the gateway, the router and the built-in server.
"""
