import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cvxtopo import selection


@given(st.integers(1, 50), st.integers(1, 20))
def test_a_block_bootstrap_keeps_runs_of_rows(n_rows, block):
    rows = selection.bootstrap_rows(n_rows, np.random.default_rng(0), block)
    within_block = np.arange(1, n_rows) % block != 0
    assert len(rows) == n_rows
    assert ((rows[:-1] + 1) % n_rows == rows[1:])[within_block].all()


def test_random_streams_differ_from_each_other_and_repeat():
    first, again = ([rng.random() for rng in selection.generators(3, 4)] for _ in range(2))
    assert first == again
    assert len(set(first)) == 4
