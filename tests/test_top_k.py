import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recommendare.top_k import find_kth_largest, select_top_k, select_top_k_per_row, select_top_k_with_ties

SCORES = st.sampled_from([-np.inf, -2.0, -0.0, 0.0, 0.5, 1.0, 3.0])


@given(arrays(np.float64, st.integers(0, 12), elements=SCORES), st.integers(0, 14))
def test_top_k_equals_prefix_of_stable_sort(scores, k):
    assert select_top_k(scores, k).tolist() == np.argsort(-scores, kind="stable")[:k].tolist()


@given(
    arrays(np.float32, st.tuples(st.integers(0, 4), st.integers(1, 9)), elements=SCORES), st.integers(1, 10)
)
def test_top_k_per_row_equals_stable_sort_of_clipped_rows(weights, k):
    columns, values = select_top_k_per_row(weights, k)
    clipped = weights.clip(min=0)
    assert columns.tolist() == np.argsort(-clipped, axis=1, kind="stable")[:, :k].tolist()
    assert values.tolist() == np.take_along_axis(clipped, columns, axis=1).tolist()


def test_ties_with_kth_score_are_included_within_tolerance():
    scores = np.array([1 - 1e-15, 2, 1, 0.5, 1])
    assert select_top_k_with_ties(scores, 2).tolist() == [1, 2, 4]
    assert select_top_k_with_ties(scores, 2, relative_tolerance=1e-12).tolist() == [0, 1, 2, 4]


def test_kth_largest_is_row_minimum_when_k_exceeds_row_length():
    scores = np.array([[3, 1, 2], [4, 6, 5]])
    assert find_kth_largest(scores, 2).tolist() == [2, 5]
    assert find_kth_largest(scores, 9).tolist() == [1, 4]
