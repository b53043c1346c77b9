"""The judges, and the models that they run on.

Read `base`, the interface, then `factory`, which builds the configured judge. `label` and `reasoning` are the
two kinds of judge, and `models` has the clients that they call.
"""
