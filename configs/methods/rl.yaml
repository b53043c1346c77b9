# PPO on the reward alone. With only complaints to go by, it teaches a model to refuse: see docs/methods.md.
train:
  method: rl
