"""Generate ratings in the shape and file format of ml-32m, over its real catalogue.

The users, their ratings and their tags are made up. They serve for timing, and say nothing of accuracy.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import create_argument_parser

USER_COUNT = 200_948
MIN_USER_RATINGS, MEAN_USER_RATINGS, MAX_USER_RATINGS = 20, 159.25, 33_332
RATINGS_AT_RANK = {1: 103_000, 100: 37_000, 1000: 7_500, 3000: 1_800, 10_000: 190, 40_000: 5, 90_000: 0.7}
"""Roughly how often the movie at each rank is rated in a MovieLens set of this size."""
TAGGED_FRACTION = 1 / 16
ERAS = (1935, 1955, 1975, 1988, 1996, 2004, 2012, 2020)
CLUSTERS_PER_USER = 3
BATCH_SIZE = 4_000
DAY_SECONDS = 86_400
FIRST_TIME, LAST_TIME = 821_000_000, 1_697_000_000


class GenerativeModel:
    """Movies, and clusters of one genre and era, which determine what their users watch and like."""

    def __init__(self, data: Path, rng: np.random.Generator) -> None:
        movies = pl.read_csv(data / "ml-32m-catalogue/movies.csv")
        self.ids = movies["movieId"].to_numpy()
        self.years = movies["title"].str.extract(r"\((\d{4})\)\s*$").cast(int).fill_null(2005).to_numpy()
        genre_lists = movies["genres"].str.split("|")
        self.genres = sorted(set(genre_lists.explode()) - {"(no genres listed)"})
        has_genre = np.stack([genre_lists.list.contains(genre).to_numpy() for genre in self.genres]).astype(
            np.float32
        )
        era_affinity = np.exp(-(((self.years - np.array(ERAS)[:, None]) / 12) ** 2))
        self.affinity = (
            (has_genre[:, None] * (0.25 + era_affinity) + 0.2 * era_affinity)
            .reshape(-1, len(self.ids))
            .astype(np.float32)
        )
        self.affinity *= rng.lognormal(0, 0.35, self.affinity.shape)

        rank = self._sample_popularity_ranks(data, rng)
        ranks, counts = np.log(list(RATINGS_AT_RANK)), np.log(list(RATINGS_AT_RANK.values()))
        popularity = np.exp(np.interp(np.log(rank), ranks, counts))
        self.cluster_weights = (self.affinity @ popularity) / (self.affinity @ popularity).sum()
        probabilities = (0.04 + self.affinity**2) * popularity
        probabilities /= probabilities.sum(1, keepdims=True)
        # The mixture must preserve popularity. Popular movies are oversampled, as many draws repeat.
        probabilities *= popularity * (1 + popularity / 70_000) / (self.cluster_weights @ probabilities)
        self.probabilities = probabilities / probabilities.sum(1, keepdims=True)
        self._cumulative = np.cumsum(self.probabilities)
        self.quality = 4.05 - 0.13 * np.log(rank) + rng.normal(0, 0.35, len(rank))
        self.factors = rng.normal(0, 0.45, (len(rank), 4))

    def _sample_popularity_ranks(self, data: Path, rng: np.random.Generator) -> np.ndarray:
        """The movies that ml-latest-small's users rated most come first, so that lists look familiar."""
        popularity = rng.lognormal(-2.5, np.where(self.years > 2017, 2, 1))
        rated = pl.read_csv(data / "ml-latest-small/ratings.csv")["movieId"].to_numpy()
        popularity += np.bincount(rated, minlength=self.ids.max() + 1)[self.ids]
        return np.argsort(np.argsort(-popularity)) + 1

    def sample_interactions(
        self, clusters: np.ndarray, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return user and movie indices, with exactly `counts` different movies for each user."""
        movie_count = len(self.ids)
        pairs = [np.empty(0, np.int64)]
        # Drawing until there are enough would never end for users who have seen most of their clusters.
        is_heavy = counts > 1_000
        for user in np.flatnonzero(is_heavy):
            keys = rng.exponential(size=movie_count) / self.probabilities[clusters[user]].sum(0)
            pairs.append(user * movie_count + np.argpartition(keys, counts[user])[: counts[user]])
        missing, incomplete = np.where(is_heavy, 0, counts), pairs[0]
        while missing.any():
            users = np.repeat(np.arange(len(counts)), missing)
            cluster = clusters[users, rng.integers(CLUSTERS_PER_USER, size=len(users))]
            movies = np.searchsorted(self._cumulative, cluster + rng.random(len(users))) % movie_count
            drawn = np.sort(np.concatenate([incomplete, users * movie_count + movies]))
            drawn = drawn[np.diff(drawn, prepend=-1) > 0]
            missing = np.where(missing, counts - np.bincount(drawn // movie_count, minlength=len(counts)), 0)
            is_incomplete = missing[drawn // movie_count] > 0
            incomplete = drawn[is_incomplete]
            pairs.append(drawn[~is_incomplete])
        return np.divmod(np.sort(np.concatenate(pairs)), movie_count)


def _sample_rating_counts(users: int, rng: np.random.Generator) -> np.ndarray:
    extra = rng.lognormal(0, 1.38, users)
    return np.minimum(
        MIN_USER_RATINGS + np.round(extra * (MEAN_USER_RATINGS - MIN_USER_RATINGS) / extra.mean()),
        MAX_USER_RATINGS,
    ).astype(int)


def _generate_ratings(model: GenerativeModel, users: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
    activity = _sample_rating_counts(users, rng)
    for first in range(0, users, BATCH_SIZE):
        counts = activity[first : first + BATCH_SIZE]
        size = len(counts)
        clusters = rng.choice(len(model.affinity), (size, CLUSTERS_PER_USER), p=model.cluster_weights)
        user_indices, movies = model.sample_interactions(clusters, counts, rng)
        values = (
            model.quality[movies]
            + rng.normal(0, 0.42, size)[user_indices]
            + rng.normal(0, 0.7, len(user_indices))
        )
        values += 0.55 * np.minimum(model.affinity[clusters[user_indices], movies[:, None]].sum(1), 2) - 0.15
        values += np.einsum("ij,ij->i", rng.normal(0, 0.4, (size, 4))[user_indices], model.factors[movies])
        step = rng.choice([0.5, 1.0], size, p=[0.6, 0.4])[user_indices]
        joined = rng.integers(FIRST_TIME, LAST_TIME, size)[user_indices]
        times = joined + (rng.random(len(user_indices)) ** 6 * counts[user_indices] * 3 * DAY_SECONDS).astype(
            int
        )
        released = (model.years[movies] - 1970) * 365 * DAY_SECONDS + rng.integers(
            200 * DAY_SECONDS, size=len(user_indices)
        )
        yield pl.DataFrame(
            {
                "userId": first + user_indices + 1,
                "movieId": model.ids[movies],
                "rating": np.clip(np.round(values / step) * step, step, 5),
                "timestamp": np.minimum(np.maximum(times, released), LAST_TIME),
                "cluster": clusters[
                    user_indices, model.affinity[clusters[user_indices], movies[:, None]].argmax(1)
                ],
            }
        )


def _generate_tags(model: GenerativeModel, ratings: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Half name the cluster that brought the user to the movie; the rest are a long tail of themes."""
    rows = ratings.filter(rng.random(ratings.height) < TAGGED_FRACTION)
    clusters = pl.Series([f"{genre.lower()} around {era}" for genre in model.genres for era in ERAS])
    themes = (rows["movieId"].to_numpy() % 997 * 131 + rng.zipf(1.4, rows.height)) % 140_000
    tags = clusters.gather(rows["cluster"]).zip_with(
        pl.Series(rng.random(rows.height) < 0.5), "theme " + pl.Series(themes).cast(pl.String)
    )
    return rows.select("userId", "movieId", tags.alias("tag"), "timestamp")


def write_dataset(data: Path, directory: Path, fraction: float = 1.0, seed: int = 0) -> int:
    """Write the set, with that fraction of the users. Returns the number of ratings."""
    rng = np.random.default_rng(seed)
    model, users = GenerativeModel(data, rng), round(USER_COUNT * fraction)
    directory.mkdir(parents=True, exist_ok=True)
    count = tag_count = 0
    with (
        (directory / "ratings.csv").open("wb") as ratings_file,
        (directory / "tags.csv").open("wb") as tags_file,
    ):
        for ratings in _generate_ratings(model, users, rng):
            tags = _generate_tags(model, ratings, rng)
            ratings.drop("cluster").write_csv(ratings_file, include_header=not count)
            tags.write_csv(tags_file, include_header=not count)
            count, tag_count = count + ratings.height, tag_count + tags.height
    for name in ("movies.csv", "links.csv"):
        shutil.copyfile(data / "ml-32m-catalogue" / name, directory / name)
    (directory / "README.txt").write_text(
        "Generated data: the users, their ratings and their tags are made up.\n"
        f"It contains {count} ratings and {tag_count} tag applications across {len(model.ids)} movies.\n"
        f"Seed {seed}, {users} users. The movies and links are ml-32m's, by GroupLens (non-commercial).\n"
    )
    return count


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("directory", type=Path, help="where to write the set")
    parser.add_argument("--fraction", type=float, default=1.0, help="of ml-32m's users (default: 1)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    count = write_dataset(options.data, options.directory, options.fraction, options.seed)
    print(f"Generated {count:,} ratings in {options.directory}")


if __name__ == "__main__":
    main()
