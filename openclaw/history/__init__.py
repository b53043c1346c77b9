"""Suggest lessons from the chats that a person has had elsewhere. No reply of theirs is ever stored.

files          finds the logs in a file, a zip or a folder, and streams their records
formats/       one file for each producer, which makes `conversations` of those records
screen         passes over the messages that plainly hold no lesson
drawing        keeps each wish, fact and retraction in a person's own words as a *mention*
suggesting     groups the mentions of all imports, and suggests the most repeated
run            does all that, and reports
"""
