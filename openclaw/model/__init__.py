"""The base model, as the engine, the trainer and the gateway share it.

- `hub`: finds or downloads its files.
- `codec`: turns messages into its token ids, and ids into replies.
- `embedding`: a small second model, which turns sentences into vectors for lessons.
- `loading`: loads its weights. This and `cpu_linear` are the only modules here that import PyTorch.
- `cpu_linear`: faster frozen linear layers on x86.
"""
