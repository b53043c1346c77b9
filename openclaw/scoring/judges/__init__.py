"""The judges, and the models that they run on.

`base` says what a judge is, and `factory` builds the configured one. `label` and `reasoning` are the two
kinds. `served` reaches a model on one of our engines, and `external` one behind an OpenAI-compatible URL.
"""
