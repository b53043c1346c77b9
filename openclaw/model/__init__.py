"""The base model, as the engine, the trainer and the gateway share it.

- `hub`: finds or downloads its files.
- `codec`: turns messages into its token ids, and ids into replies.
- `embedding`: a small second model, which turns sentences into vectors for lessons.
- `support`: whether we can train and serve it.
- `loading`, `merging`: load its weights, and write them with what was trained. These import PyTorch.
- `cpu_linear`, `cpu_product`: faster frozen linear layers on a CPU, and their kernels for narrow weights.
"""
