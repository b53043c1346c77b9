"""A continuous-batching server on Transformers with vLLM's routes, for machines without vLLM.

Read in this order:

- `engine`: the engine's loop, and the HTTP routes over it.
- `job`: one request, from its body to the sampling of each token.
- `grammar`: which tokens a structured reply may take next.
- `scheduler`: which tokens go into each forward pass.
- `packed`: the forward pass over many sequences and adapters at once.
- `batch`, `lora`: how those sequences attend, and how their adapters are applied.
- `dense`: a leaner forward pass for Llama and its relatives on a CPU.
- `prefix_cache`: the KV cache of recent prefixes.
"""
