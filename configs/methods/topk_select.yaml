# The reward, and the teacher over the policy's top K under the best of up to three hints.
train:
  method: topk_select
  lr: 2.0e-4
  passes: 4
  loss:
    selection: sequence_optimal
    support: student
