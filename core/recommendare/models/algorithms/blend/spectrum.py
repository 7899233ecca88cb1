"""The main directions of who watched what, and the circles of people who lie close along them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recommendare.data import Arrays, iter_row_blocks, replace_values
from recommendare.models.algorithms.blend.evidence import COMPASS, interest
from recommendare.models.linalg import SVD_PASS_COUNT, compute_randomized_svd, normalize_rows
from recommendare.progress import Progress
from recommendare.records import Scale

# Heavy raters and famous films are weighted down by these powers of their counts.
_PERSON_POWER, _FILM_POWER = 0.25, 0.35
_FILM_DAMPING = 10
_OVERSAMPLING = 16
# A film that was watched and not liked counts for this much of a liked one.
_ONLY_WATCHED = 0.3
_RIDGE = 1.5
_DUD = 0.6
_LIFT_DAMPING = 6
_MOST_CIRCLES, _CIRCLE_SIZE, _MOST_MEMBERS, _REGROUPINGS = 256, 5, 20_000, 4


class Spectrum(NamedTuple):
    parts: Arrays
    audiences: np.ndarray
    """Each film's number of likes, with heavy raters weighted down."""
    directions: np.ndarray
    """Where each film's audience lies, with the crowd's own direction left out."""


def person_weights(matrix: csr_array) -> np.ndarray:
    sizes = np.diff(matrix.indptr) + 3
    return ((sizes / sizes.mean()) ** -_PERSON_POWER).astype(np.float32)


def fit_spectrum(matrix: csr_array, scale: Scale, rank: int, progress: Progress) -> Spectrum:
    """A person's lift for each film is `tastes`, summed over their films, times `lifts`."""
    people = person_weights(matrix)
    blocks = list(iter_row_blocks(matrix, np.float32))
    counts = sum(people[rows] @ replace_values(block, np.ones_like(block.data)) for rows, block in blocks)
    films = ((counts + _FILM_DAMPING) ** -_FILM_POWER).astype(np.float32)[:, None]
    seen = [
        (rows, replace_values(block, np.maximum(interest(block.data, scale), _DUD))) for rows, block in blocks
    ]
    axes, strengths, places = _decompose(seen, people[:, None], films, rank, progress)

    places = np.hstack([places, people[:, None]]) * people[:, None]
    sums = np.zeros((matrix.shape[1], places.shape[1]), np.float32)
    for rows, block in blocks:
        progress("Reading tastes back into films", rows.start, matrix.shape[0])
        liked = np.where(block.data >= scale.like_threshold, np.float32(1), np.float32(_ONLY_WATCHED))
        sums += replace_values(block, liked).T @ places[rows]
    decoder, audiences = sums[:, :-1], sums[:, -1]
    totals, everyone = decoder.sum(axis=0), max(float(audiences.sum()), 1.0)
    lifts = (decoder * everyone - np.outer(audiences, totals)) / (audiences + _LIFT_DAMPING)[:, None]

    encoder = axes * films * np.sqrt(strengths)
    level = strengths[min(10, rank - 1)] + 1e-3 * strengths[0] + 1e-9
    smoothing = 1 / (strengths + _RIDGE * level)
    # Scaled so that a typical film weighs 1 in a person's sum.
    smoothing /= max(float(audiences @ encoder @ (smoothing * totals)) / everyone, 1e-9)
    compass = (1 / np.sqrt(strengths + level))[:COMPASS]
    parts = {
        "tastes": (encoder * smoothing).astype(np.float32),
        "totals": totals,
        "lifts": lifts.astype(np.float32),
        "compass": (compass / smoothing[:COMPASS]).astype(np.float32),
    }
    progress("Finding circles of people", 0, 0)
    parts |= _circles(matrix, scale, encoder[:, :COMPASS] * compass, places[:, :-1])
    return Spectrum(parts, audiences, (encoder[:, :COMPASS] * compass)[:, 1:])


def _decompose(
    blocks: list[tuple[slice, csr_array]],
    people: np.ndarray,
    films: np.ndarray,
    rank: int,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Randomised SVD: the films' vectors, the squared singular values, and the people's vectors.

    Directions that the data is too small to have are zero.
    """
    passes = iter(range(SVD_PASS_COUNT))

    def iter_blocks() -> Iterator[tuple[slice, csr_array]]:
        done = next(passes) * len(people)
        for rows, block in blocks:
            progress("Finding tastes", done + rows.start, SVD_PASS_COUNT * len(people))
            yield rows, block

    def multiply(dense: np.ndarray) -> np.ndarray:
        weighted, product = dense * films, np.zeros((len(people), dense.shape[1]), np.float32)
        for rows, block in iter_blocks():
            product[rows] = block @ weighted * people[rows]
        return product

    def multiply_transposed(dense: np.ndarray) -> np.ndarray:
        return films * sum(block.T @ (dense[rows] * people[rows]) for rows, block in iter_blocks())

    projections, values, axes = compute_randomized_svd(
        multiply, multiply_transposed, len(films), rank, _OVERSAMPLING
    )
    real = int((values**2 > 1e-5 * values.max(initial=0) ** 2).sum())
    # Selects the first `real` columns, and pads them with zeros to `rank`.
    padding = np.eye(len(values), rank, dtype=np.float32) * (np.arange(rank) < real)
    return axes @ padding, values**2 @ padding, projections @ (padding / values[:, None])


def _circles(matrix: csr_array, scale: Scale, encoder: np.ndarray, places: np.ndarray) -> Arrays:
    """Spherical k-means: each circle's bearing, and the summed tastes of its members."""
    active = np.flatnonzero(np.diff(matrix.indptr))
    members = np.random.default_rng(0).permutation(active)[:_MOST_MEMBERS]
    rows = matrix[members]
    bearings = normalize_rows(replace_values(rows, interest(rows.data, scale)) @ encoder.astype(np.float32))
    count = min(_MOST_CIRCLES, -(-len(members) // _CIRCLE_SIZE))
    centres, joined = bearings[:count], csr_array((count, len(members)), dtype=np.float32)
    for _ in range(_REGROUPINGS if count else 0):
        nearest = (bearings @ centres.T).argmax(axis=1)
        joined = csr_array(
            (np.ones(len(members), np.float32), (nearest, np.arange(len(members)))), joined.shape
        )
        centres = normalize_rows(joined @ bearings)
    return {"circles.bearings": centres, "circles.tastes": joined @ places[members]}
