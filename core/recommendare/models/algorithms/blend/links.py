"""Films that people rated close together in time: sequels, a director's work, an evening's theme."""

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import BLOCK_NNZ, Arrays, get_row_indices, iter_row_blocks
from recommendare.progress import Progress

_LINKS = 40
# A film this many places away in someone's history counts 1/e as much as the next one.
_REACH = 2
_STEPS = np.delete(np.arange(-3 * _REACH, 3 * _REACH + 1, dtype=np.int32), 3 * _REACH)
_DAMPING, _GAIN = 10, 10
_BLOCK = 50_000


def fit_links(dated: csr_array | None, counts: np.ndarray, most_raters: int, progress: Progress) -> Arrays:
    """For each film, the films that lie near it most often beyond chance, and how often.

    `dated` holds the times of ratings. Only about `most_raters` ratings of a film are read.
    """
    count = len(counts)
    width = 0 if dated is None else _LINKS
    linked, strengths = np.zeros((count, width), np.int32), np.zeros((count, width), np.float32)
    if dated is None:
        return {"links.films": linked, "links.strengths": strengths}
    films = timeline(dated, int(_STEPS.max()), progress)
    starts = _sampled(films, most_raters / counts.clip(min=1))
    chance = ((counts + 2) / (counts + 2).sum()).astype(np.float32)
    nearness = np.exp(-np.abs(_STEPS) / _REACH).astype(np.float32)

    by_film = csr_array((np.ones(len(starts), np.int8), (films[starts], starts)), (count, len(films)))
    cuts = np.unique([0, *by_film.indptr.searchsorted(np.arange(0, by_film.nnz, _BLOCK)), count])
    for first, last in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        progress("Linking films rated together", first, count)
        block = by_film[first:last]
        near = films[block.indices[:, None] + _STEPS]
        weights = nearness * (near >= 0)
        table = csr_array(
            (weights.ravel(), near.clip(0).ravel(), block.indptr * len(_STEPS)), (last - first, count)
        )
        # Two transpositions put the columns in order in linear time.
        table = table.tocsc().tocsr()
        table.sum_duplicates()
        rows = get_row_indices(table)
        excess = table.data / (table.sum(axis=1) + _DAMPING)[rows] - chance[table.indices]
        order = np.argsort(rows - excess.clip(0).astype(np.float64), kind="stable")
        places = np.arange(len(order)) - table.indptr[rows]
        kept = (places < width) & (excess[order] > 0)
        order, cells = order[kept], (first + rows[kept], places[kept])
        linked[cells] = table.indices[order]
        strengths[cells] = _GAIN * excess[order]
    return {"links.films": linked, "links.strengths": strengths}


def timeline(dated: csr_array, gap: int, progress: Progress) -> np.ndarray:
    """Everyone's films in the order rated, with `gap` times -1 on both sides of each person."""
    dice, earliest = np.random.default_rng(0), dated.data.min(initial=0)
    films = np.full(dated.nnz + gap * (dated.shape[0] + 1), -1, np.int32)
    for rows, block in iter_row_blocks(dated):
        progress("Putting ratings in order", rows.start, dated.shape[0])
        first, people = int(dated.indptr[rows.start]), get_row_indices(block)
        # Ratings of one moment are shuffled: the order of ids says nothing of the person.
        moments = block.data - earliest + dice.random(block.nnz)
        ordered = block.indices[np.argsort(people * (moments.max(initial=0) + 1) + moments)]
        films[first + np.arange(block.nnz) + gap * (rows.start + people + 1)] = ordered
    return films


def _sampled(films: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Places in a timeline, each drawn with the chance that its film has."""
    dice, chances = np.random.default_rng(0), np.append(shares, 0)
    runs = ((first, films[first : first + BLOCK_NNZ]) for first in range(0, len(films), BLOCK_NNZ))
    return np.concatenate(
        [first + np.flatnonzero(dice.random(len(run)) < chances[run]) for first, run in runs]
    )
