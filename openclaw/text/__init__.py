"""Reading and cleaning the text that users give us.

`files` reads text and YAML, and `tables` reads records. `unicode` repairs text that UTF-8 cannot hold,
and `secrets` finds and redacts keys and passwords. `client_rules` tells a person's words from a client's.
`commands` makes the commands that our messages suggest name the right person.
"""
