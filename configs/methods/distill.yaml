# The default: KL to the hinted teacher over the whole vocabulary.
train:
  method: distill
