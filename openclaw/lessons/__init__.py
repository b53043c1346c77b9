"""Lessons: what a person wants from now on, and where.

drawing      reads a person's words as a lesson, or as none
bank         everyday requests by topic, to classify requests and to train on
conditions   reads where a lesson applies
scope        chooses the lessons that fit a request
notes        puts them in its prompt
files        reads a person's file of lessons, and writes one
"""
