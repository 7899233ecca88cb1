"""Fitting the parts of "would watch"."""

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import Arrays, binarize, iter_row_blocks
from recommendare.models.algorithms.blend.focus import fit_chance
from recommendare.models.algorithms.blend.groups import fit_groups
from recommendare.models.algorithms.blend.links import fit_links
from recommendare.models.algorithms.blend.spectrum import fit_spectrum
from recommendare.models.algorithms.blend.themes import fit_kin, fit_themes
from recommendare.models.algorithms.blend.together import fit_together
from recommendare.models.algorithms.blend.weights import trust
from recommendare.models.base import TrainingData
from recommendare.progress import Progress

_RANK, _LARGE_RANK, _LARGE = 96, 128, 3_000_000
_LINK_RATERS, _KIN_FILMS, _GROUP_PEOPLE = 300, 3000, 30_000
# A film that someone added starts as well known as the film at this share of all ratings, from the rarest.
_ADDED_STANDING = 0.3


def fit_watch(
    training: TrainingData, sample: float, max_cooccurrence_movies: int, progress: Progress
) -> Arrays:
    """`sample` scales the sizes above which a step reads only a sample of the ratings."""
    matrix, dated = training.ratings.matrix(), _dated(training)
    counts, likes = np.zeros((2, matrix.shape[1]))
    for _, block in iter_row_blocks(matrix, np.float32):
        counts += np.bincount(block.indices, minlength=len(counts))
        likes += np.bincount(
            block.indices[block.data >= training.scale.like_threshold], minlength=len(counts)
        )
    rank = _LARGE_RANK if matrix.nnz > _LARGE else _RANK
    parts, audiences, directions = fit_spectrum(matrix, training.scale, rank, progress)
    parts |= _crowd(audiences, counts, likes, training.ratings.base.by_user.shape[1])
    parts |= fit_themes(directions, counts, training.genres, training.years)
    parts |= fit_chance(matrix, parts["themes"])
    parts |= fit_kin(parts["themes"], counts, round(_KIN_FILMS * sample), progress)
    parts |= fit_together(matrix, dated, counts, sample, max_cooccurrence_movies, progress)
    parts |= fit_links(dated, counts, round(_LINK_RATERS * sample), progress)

    people = np.flatnonzero(np.diff(matrix.indptr))
    parts["trust"] = np.array([trust(matrix.nnz / max(len(people), 1))], np.float32)
    people = people[:: int(len(people) / (_GROUP_PEOPLE * sample)) + 1]
    rows = binarize(matrix[people])
    leanings = rows @ parts["themes"] / (np.diff(rows.indptr)[:, None] + 5)
    return parts | fit_groups(training.user_attributes, people, leanings)


def _dated(training: TrainingData) -> csr_array | None:
    """The times of the data set's own ratings, if they tell any two apart."""
    base, times = training.ratings.base.by_user, training.times
    if times is None or not len(times) or times.min() == times.max():
        return None
    return csr_array((times, base.indices, base.indptr), (base.shape[0], len(training.years)))


def _crowd(audiences: np.ndarray, counts: np.ndarray, likes: np.ndarray, first_added: int) -> Arrays:
    """Each film's audience beside the average film's, and the share of it that liked it, as logarithms."""
    ordered = np.sort(audiences)
    standing = ordered[ordered.cumsum().searchsorted(_ADDED_STANDING * ordered.sum())] + 0.3
    audiences = audiences + 0.3
    average, usual = audiences.mean(), (likes.sum() + 1) / (counts.sum() + 2)
    audiences[first_added:] = audiences[first_added:].clip(standing)
    crowd = np.stack([audiences / average, (likes + 5 * usual) / (counts + 5)], axis=1)
    crowd = np.log(crowd).astype(np.float32)
    usual_fame = np.array([counts @ crowd[:, 0] / max(counts.sum(), 1)], np.float32)
    crowd = np.hstack([crowd, (crowd[:, :1] - usual_fame).clip(0)])
    added = np.array([np.log(standing / average), np.log(usual), 0])
    return {"crowd": crowd, "crowd.added": added, "crowd.usual": usual_fame}
