"""Two parsers read a body, and which one did must not show."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from openclaw.gateway.body import MAX_DEPTH, parse_json
from openclaw.gateway.request import ApiError

LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(VALUES, st.booleans())
@example({"id": [2**64]}, True)
@example([-(2**63) - 1, 1.0, -0.0], True)
def test_a_value_comes_back_exactly(value, escaped):
    assert repr(parse_json(json.dumps(value, ensure_ascii=escaped).encode())) == repr(value)


def test_half_a_surrogate_pair_is_replaced_in_keys_and_values():
    assert parse_json(rb'{"\ud83d": ["\ud83e\udd80 \udd80"]}') == {"\ufffd": ["🦀 \ufffd"]}


@pytest.mark.parametrize("core", ["", "1", r'"\ud83d"'])
def test_the_limit_on_nesting_is_exact(core):
    assert parse_json("[" * MAX_DEPTH + core + "]" * MAX_DEPTH)
    with pytest.raises(ApiError, match="nested"):
        parse_json("[" * (MAX_DEPTH + 1) + core + "]" * (MAX_DEPTH + 1))
