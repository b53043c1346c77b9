# The reward and the teacher in one advantage.
train:
  method: combine
  lr: 2.0e-4
  passes: 4
