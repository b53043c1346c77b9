"""Scoring: turn what came after a reply into a verdict on it.

Read `worker`, the scorer stage's loop, then `judges`. `drawing` is the stage's second loop, for lessons.
`rejudge` runs a judge for a replay, and `accuracy` measures one on labelled cases.
"""
