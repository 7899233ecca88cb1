"""Train/test splits of public data sets, and metrics computed independently of the product's own."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log2
from pathlib import Path
from statistics import mean

import numpy as np

from recommendare.records import Scale

type Rating = tuple[str, str, float]
"""User id, movie id and rating."""
type History = dict[str, float]
"""One user's ratings, by movie id."""


@dataclass(frozen=True)
class Split:
    """`source` is a path that `load` reads. It holds the training ratings and no others."""

    source: Path
    train: list[Rating]
    test: list[Rating]

    @property
    def test_pairs(self) -> list[tuple[str, str]]:
        return [(user_id, movie_id) for user_id, movie_id, _ in self.test]

    def compute_rmse(self, predictions: Sequence[float]) -> float:
        errors = np.array(predictions) - [rating for _, _, rating in self.test]
        return float(np.sqrt(np.mean(errors**2)))


def group_by_user(ratings: Iterable[Rating]) -> dict[str, History]:
    histories: dict[str, History] = defaultdict(dict)
    for user_id, movie_id, rating in ratings:
        histories[user_id][movie_id] = rating
    return dict(histories)


def compute_list_metrics(
    trials: Iterable[tuple[Sequence[object], Mapping[str, float]]], scale: Scale
) -> tuple[float, float]:
    """Return mean nDCG@10 and mean dislike count over the (list, test ratings) pairs that have a like."""
    ndcgs, dislike_counts = [], []
    for movie_ids, test in trials:
        if like_count := sum(rating >= scale.like_threshold for rating in test.values()):
            rated = [(rank, test[str(id)]) for rank, id in enumerate(movie_ids) if str(id) in test]
            dcg = sum(1 / log2(rank + 2) for rank, rating in rated if rating >= scale.like_threshold)
            ndcgs.append(dcg / sum(1 / log2(rank + 2) for rank in range(min(like_count, 10))))
            dislike_counts.append(sum(rating <= scale.dislike_threshold for _, rating in rated))
    return mean(ndcgs), mean(dislike_counts)


@dataclass(frozen=True)
class _Layout:
    """The name and dialect of a ratings file, and the movie and user tables that go with it."""

    file_name: str
    separator: str
    side_tables: tuple[Path, ...] = ()
    header: str = ""

    def parse_ratings(self, lines: list[str]) -> list[Rating]:
        rows = (line.split(self.separator) for line in lines)
        return [(user_id, movie_id, float(rating)) for user_id, movie_id, rating, *_ in rows]

    def write_split(self, directory: Path, train: list[str], test: list[str], validation: bool) -> Split:
        """With `validation`, a tenth of `train` replaces `test`."""
        if validation:
            train, test = _hold_out_tenth(train, seed=1)
        directory.mkdir(parents=True)
        for path in self.side_tables:
            shutil.copyfile(path, directory / path.name)
        (directory / self.file_name).write_text(self.header + "\n".join(train) + "\n")
        source = directory if self.side_tables else directory / self.file_name
        return Split(source, self.parse_ratings(train), self.parse_ratings(test))


def _hold_out_tenth(lines: list[str], seed: int = 0) -> tuple[list[str], list[str]]:
    table, is_test = np.array(lines, object), np.random.RandomState(seed).rand(len(lines)) < 0.1
    return table[~is_test].tolist(), table[is_test].tolist()


def _drop_cold_test_rows(split: Split) -> Split:
    user_ids, movie_ids = {row[0] for row in split.train}, {row[1] for row in split.train}
    return replace(split, test=[row for row in split.test if row[0] in user_ids and row[1] in movie_ids])


def split_ml_100k(data: Path, output: Path, validation: bool = False) -> Iterator[Split]:
    source = data / "ml-100k"
    layout = _Layout("u.data", "\t", (source / "u.item", source / "u.user"))
    for fold in range(1, 6):
        train, test = ((source / f"u{fold}.{part}").read_text().splitlines() for part in ("base", "test"))
        yield layout.write_split(output / f"u{fold}", train, test, validation)


def split_ml_1m(data: Path, output: Path, validation: bool = False) -> Iterator[Split]:
    shutil.unpack_archive(data / "ml-1m.zip", output / "unpacked")
    (path,) = (output / "unpacked").rglob("ratings.dat")
    layout = _Layout(path.name, "::", (path.with_name("movies.dat"), path.with_name("users.dat")))
    yield layout.write_split(output / "ml-1m", *_hold_out_tenth(path.read_text().splitlines()), validation)


def split_ml_latest_small(data: Path, output: Path, validation: bool = False) -> Iterator[Split]:
    source = data / "ml-latest-small"
    header, *lines = (source / "ratings.csv").read_text().splitlines()
    side_tables = tuple(source / name for name in ("movies.csv", "links.csv", "tags.csv"))
    layout = _Layout("ratings.csv", ",", side_tables, header + "\n")
    yield _drop_cold_test_rows(layout.write_split(output / source.name, *_hold_out_tenth(lines), validation))


def split_filmtrust(data: Path, output: Path, validation: bool = False) -> Iterator[Split]:
    rows = [line.split() for line in (data / "filmtrust" / "ratings.txt").read_text().splitlines()]
    # Three pairs are duplicated, and must not fall on both sides of the split.
    lines = list({(row[0], row[1]): ",".join(row) for row in rows}.values())
    layout = _Layout("filmtrust.csv", ",", header="userId,movieId,rating\n")
    yield _drop_cold_test_rows(layout.write_split(output / "filmtrust", *_hold_out_tenth(lines), validation))


def _split_ml_100k_variant(
    data: Path,
    output: Path,
    validation: bool = False,
    *,
    train_fraction: float = 1,
    rescale: Callable[[int], int] = int,
) -> Iterator[Split]:
    """The first fold without movie or user tables."""

    def read_lines(part: str) -> np.ndarray:
        rows = map(str.split, (data / "ml-100k" / f"u1.{part}").read_text().splitlines())
        return np.array([f"{user},{movie},{rescale(int(rating))}" for user, movie, rating, _ in rows], object)

    train, test = read_lines("base"), read_lines("test")
    train = train[np.random.RandomState(0).rand(len(train)) < train_fraction]
    layout = _Layout("bare.csv", ",", header="userId,movieId,rating\n")
    yield _drop_cold_test_rows(layout.write_split(output / "bare", train.tolist(), test.tolist(), validation))


DATASETS: dict[str, Callable[..., Iterator[Split]]] = {
    "ml-100k": split_ml_100k,
    "ml-1m": split_ml_1m,
    "ml-latest-small": split_ml_latest_small,
    "filmtrust": split_filmtrust,
}
VARIANTS: dict[str, Callable[..., Iterator[Split]]] = {
    "bare": _split_ml_100k_variant,
    "sparse": partial(_split_ml_100k_variant, train_fraction=0.05),
    "percent": partial(_split_ml_100k_variant, rescale=lambda rating: 25 * (rating - 1)),
    "thumbs": partial(_split_ml_100k_variant, rescale=lambda rating: int(rating >= 4)),
}
SPLITTERS = DATASETS | VARIANTS
