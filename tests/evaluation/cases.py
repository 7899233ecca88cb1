"""Inputs small enough to evaluate by hand."""

from pathlib import Path

from tests.support.experiments import write_rating_file

# (user, movie, rating, timestamp). Movies 1, 2 and 3 have 4, 2 and 1 likes, so `popular` lists them in order.
TRAIN_ROWS = [
    (*row, 1_600_000_000 + 3_600 * index)
    for index, row in enumerate(
        [
            *[(1, 4, 1), (1, 3, 4), (1, 2, 5), (1, 1, 5)],
            *[(2, 1, 5), (2, 2, 4), (2, 3, 1), (2, 4, 2)],
            *[(3, 5, 3), (3, 1, 4), (3, 4, 2)],
            (4, 1, 5),
        ]
    )
]
# The latest fifth of all rows. User 4 has a training rating; user 5 has none.
TEST_ROWS = [(4, 3, 5, 1_700_000_000), (5, 1, 4, 1_700_000_100), (5, 2, 1, 1_700_000_200)]

# Four stars with a hub and three leaves, of which two are friends, and four isolated pairs.
EDGES = [
    *((base + a, base + b) for base in (0, 10, 20, 30) for a, b in ((0, 1), (0, 2), (0, 3), (1, 2))),
    *((base, base + 1) for base in (40, 50, 60, 70)),
]
# This seed hides one friendship between leaves and one isolated pair. Each leaf ties with the third leaf
# at rank 1.5, and neither user of the pair is a candidate.
HIDDEN_SEED = 37


def write_graph(directory: Path) -> Path:
    path = directory / "stars.txt"
    path.write_text("".join(f"{source} {target}\n" for source, target in EDGES))
    return path


def write_split(directory: Path, train_rows=TRAIN_ROWS, test_rows=TEST_ROWS) -> dict[str, Path]:
    return {
        "train": write_rating_file(directory / "train.csv", train_rows),
        "test": write_rating_file(directory / "test.csv", test_rows),
    }


def load_all_rows(r, directory: Path) -> None:
    r.load(write_rating_file(directory / "timed.csv", TRAIN_ROWS + TEST_ROWS), name="timed")
