# The reward and the teacher in one advantage.
train:
  method: combine
