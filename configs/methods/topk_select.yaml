# The reward, and the teacher over the policy's top K under the best of up to three hints.
train:
  method: topk_select
