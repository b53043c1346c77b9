# Eight GPUs of 48 GB or more: one serves, one judges, two hold a larger teacher, four train.
engine:
  gpus: [0]

judge:
  launch: true
  model: Qwen/Qwen3-4B-Instruct-2507
  gpus: [1]

teacher:
  launch: true
  model: Qwen/Qwen3-30B-A3B-Instruct-2507
  gpus: [2, 3]
  max_tokens: 20480

train:
  backend: verl
  gpus: [4, 5, 6, 7]
  max_tokens: 20480
  logit_chunk: 512
  batch_size: 16

ray:
  workers: 4
