"""Reading and cleaning the text that users give us.

`files` decodes a file, and `yaml_files` and `tables` parse it. `unicode` repairs text that UTF-8 cannot hold,
and `secrets` finds and redacts keys and passwords.
"""
