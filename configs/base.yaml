# Always loaded first. These are the settings that people change most, at their defaults.
# docs/configuration.md lists all of them.

data_dir: openclaw-data

model:
  name: auto          # a hub name or a folder

gateway:
  host: 127.0.0.1     # any other host requires api_key
  port: 30000

session:
  idle_s: 1800

engine:
  kind: auto          # builtin, vllm, or external with url

judge:
  url: null           # unset, the frozen base model judges

train:
  method: distill     # rl, opd, combine, topk_select, distill
  backend: local      # local, verl
  batch_size: null    # unset, each lesson or correction trains at once
