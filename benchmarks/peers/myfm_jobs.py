"""myFM's Bayesian factorization machine."""

import myfm
import numpy as np
from scipy.sparse import csr_matrix, hstack, identity

from benchmarks.timing import time_call_with_cpu


def _encode_labels(rows: list[list]) -> csr_matrix:
    """Multi-hot encode each list of labels as a row of unit length."""
    vocabulary: dict[object, int] = {}
    entries = [
        (len(labels) ** -0.5, row, vocabulary.setdefault(label, len(vocabulary)))
        for row, labels in enumerate(rows)
        for label in labels
    ]
    values, row_indices, column_indices = zip(*entries, strict=True)
    return csr_matrix((values, (row_indices, column_indices)), (len(rows), len(vocabulary)))


def _build_feature_groups(interactions: csr_matrix, features: list[list[list]]) -> list[csr_matrix]:
    """Return the id, the implicit feedback and each labelled feature of one side."""
    feedback = interactions.multiply(np.asarray(interactions.sum(axis=1)).clip(min=1) ** -0.5)
    return [identity(interactions.shape[0]), feedback, *map(_encode_labels, zip(*features, strict=True))]


def predict_ratings(
    train: list, test: list, user_features: dict[str, list], movie_features: dict[str, list]
) -> tuple[float, float, list[float]]:
    """Fit rank 10 with 200 sweeps. Return the seconds, the CPU seconds and the predictions."""
    user_ids, user_indices = np.unique([row[0] for row in train + test], return_inverse=True)
    movie_ids, movie_indices = np.unique([row[1] for row in train + test], return_inverse=True)
    train_rows, test_rows = slice(len(train)), slice(len(train), None)
    ratings = np.array([rating for _, _, rating in train])
    interactions = csr_matrix(
        (np.ones(len(train)), (user_indices[train_rows], movie_indices[train_rows])),
        (len(user_ids), len(movie_ids)),
    )
    user_groups = _build_feature_groups(interactions, [user_features[id] for id in user_ids])
    movie_groups = _build_feature_groups(interactions.T, [movie_features[id] for id in movie_ids])

    def build_blocks(rows: slice) -> list[myfm.RelationBlock]:
        return [
            myfm.RelationBlock(user_indices[rows], hstack(user_groups, format="csr")),
            myfm.RelationBlock(movie_indices[rows], hstack(movie_groups, format="csr")),
        ]

    def fit_and_predict() -> list[float]:
        shapes = [group.shape[1] for group in user_groups + movie_groups]
        model = myfm.MyFMRegressor(rank=10)
        blocks = build_blocks(train_rows)
        model.fit(None, ratings, X_rel=blocks, n_iter=200, n_kept_samples=195, group_shapes=shapes)
        return model.predict(None, build_blocks(test_rows)).clip(ratings.min(), ratings.max()).tolist()

    return time_call_with_cpu(fit_and_predict)
