# The default: draw lessons from what you say, note them at once, and distil them into the weights.
train:
  method: distill
