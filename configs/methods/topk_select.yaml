# The reward, and the teacher over the policy's top K under the best of up to three hints.
train:
  method: topk_select
  lr: 1.0e-4
  passes: 1
  loss:
    selection: sequence_optimal
    support: student
