import numpy as np
import pytest
from scipy.sparse import random_array

from recommendare.models.linalg import compute_gram, compute_randomized_svd, iter_padded_batches


def generate_matrix(seed):
    return random_array((40, 9), density=0.3, format="csr", dtype=np.float32, rng=seed)


@pytest.mark.parametrize("block_cells", [1, 100, 10_000])
def test_gram_equals_sparse_product_for_any_block_size(monkeypatch, block_cells):
    monkeypatch.setattr("recommendare.models.linalg.DENSE_BLOCK_CELLS", block_cells)
    left, right = generate_matrix(0), generate_matrix(1)
    assert compute_gram(left) == pytest.approx((left.T @ left).toarray(), abs=1e-5)
    assert compute_gram(left, right=right) == pytest.approx((left.T @ right).toarray(), abs=1e-5)


def test_randomized_svd_reconstructs_low_rank_matrix_and_drops_zero_singular_values():
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(50, 3)) @ rng.normal(size=(3, 30))).astype(np.float32)
    svd = compute_randomized_svd(matrix.dot, matrix.T.dot, 30, max_rank=5)
    assert svd.singular_values == pytest.approx(np.linalg.svdvals(matrix)[:3], rel=1e-4)
    assert svd.projections @ svd.right_vectors.T == pytest.approx(matrix, abs=1e-3)


def test_padded_batches_contain_every_entry_once():
    matrix = generate_matrix(0)
    # The last column receives the padding, whose index is -1.
    rebuilt = np.zeros((40, 10))
    for rows, columns, values in iter_padded_batches(matrix, max_rows=7):
        np.add.at(rebuilt, (rows[:, None], columns), values)
    assert (rebuilt == np.pad(matrix.toarray(), ((0, 0), (0, 1)))).all()
