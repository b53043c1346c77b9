"""Lessons: what a person wants from now on, and where.

drawing      reads a person's words as a lesson, or as none
scope        chooses the lessons that fit a request
notes        puts them in its prompt
files        reads a person's file of lessons, and writes one
"""
