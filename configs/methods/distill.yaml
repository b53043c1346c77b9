# The default: KL to the hinted teacher over the whole vocabulary.
train:
  method: distill
  lr: 1.0e-4
  passes: 2
