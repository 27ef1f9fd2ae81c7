import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recarena._utils.sets import is_member, merge_unique

KEYS = st.lists(st.integers(-3, 3) | st.integers(2**40, 2**40 + 3)).map(lambda k: np.array(k, int))


@given(KEYS, KEYS)
def test_set_operations_match_python_sets(keys, other_keys):
    assert merge_unique(keys, other_keys).tolist() == sorted({*keys, *other_keys})
    assert is_member(keys, other_keys).tolist() == [key in {*other_keys} for key in keys]
