# Four GPUs of 24 GB or more: one serves, one judges, two train.
engine:
  gpus: [0]

judge:
  launch: true
  model: Qwen/Qwen3-4B-Instruct-2507
  gpus: [1]

train:
  backend: verl
  gpus: [2, 3]
  max_tokens: 20480
  logit_chunk: 512
  batch_size: 16

ray:
  workers: 2
