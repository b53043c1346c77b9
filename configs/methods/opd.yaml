# On-policy distillation on the sampled token. Add train.loss.opd_top_k=50 for the top-K form.
train:
  method: opd
