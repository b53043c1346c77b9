"""The one error that is meant for people."""


class UserError(Exception):
    """Something that only the user can fix. The message says what and how.

    Commands print it without a traceback, and a stage that raises it is not retried.
    """
