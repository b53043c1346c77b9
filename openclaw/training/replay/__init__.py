"""Offline replay: train on stored turns or on lessons, and store the result as a candidate version.

hosting                the lock, the selection and the engines
plan, syllabus         the turns and their batches, and the lessons
of_turns, of_lessons   the steps, under a method that trains on the one or the other
base, run              commits, the candidate and the report, and the entry point
"""
