"""A script that compiles the JSON schema on its stdin, and prints what is wrong with it, if anything.

Its arguments are a limit on CPU seconds, and `exact` or `lenient`. It imports nothing of ours, so that it
starts quickly.
"""

import resource
import sys

from llguidance import LLMatcher, LLTokenizer

_HARMLESS = ("Unknown format", "oneOf")
"""A format only annotates a value, and `oneOf` is read as `anyOf`."""
_LONGEST = 400


def problem_of(schema: str, *, exact: bool) -> str:
    matcher = LLMatcher(LLTokenizer("byte"), LLMatcher.grammar_from_json_schema(schema), log_level=0)
    if matcher.is_error():
        return matcher.get_error()
    matcher.compute_bitmask()
    if matcher.is_error():
        return "no value fits it."
    ignored = [warning for warning in matcher.get_grammar_warnings() if not warning.startswith(_HARMLESS)]
    return ignored[0] if ignored and exact else ""


if __name__ == "__main__":
    seconds = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    problem = problem_of(sys.stdin.read(), exact=sys.argv[2] == "exact")
    sys.stdout.buffer.write(problem.encode()[:_LONGEST])
