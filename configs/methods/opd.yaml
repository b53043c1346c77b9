# On-policy distillation on the sampled token. Add train.loss.opd_top_k=50 for the top-K form.
train:
  method: opd
  lr: 1.0e-4
  passes: 1
