# One 24 GB GPU. vLLM sleeps while the trainer has it, and requests wait meanwhile.
model:
  max_context: 32768

engine:
  gpu_memory: 0.7
  sleep: true

train:
  quantize: nf4
  max_tokens: 20480
  checkpoint_above: 0
  logit_chunk: 512
  batch_size: 8
  quiet_s: 60         # a step holds chat up, so wait longer for more turns or lessons
