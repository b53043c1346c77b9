"""Lessons: what a person wants from now on, and where.

From words to the list:
    prose, classifier, framing     find a message's own sentences, and what each does
    wording, clauses, tagger       cut one into its wish, its scope and its reason
    drawing                        reads the message as lessons, or as none
    claims, relations              tell a repeat from an opposite
    book                           keeps the list true to what is said
    retries                        finds a tool call that was put right
    files                          reads a person's file of lessons, and writes one

From the list to a prompt:
    bank, library                  have example requests, on broad topics and on narrow subjects
    conditions, scope              choose the lessons that fit a request
    notes                          puts them in its prompt

From the list to examples:
    curriculum                     chooses the prompts, and holds some back
    teacher, steering              write the replies, and put them right where they break a rule
    rules, symptoms                tell whether a reply obeys, and whether it answers
"""
