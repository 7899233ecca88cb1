"""The accuracy lost by each approximation that a library of 32 million ratings needs, forced on ml-1m.

Each is scaled to omit as large a fraction of ml-1m as it omits of `benchmarks.stand_in`'s data set.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from benchmarks.common import create_argument_parser, print_table, use_temporary_home
from benchmarks.splits import Split, compute_list_metrics, group_by_user, split_ml_1m
from benchmarks.stand_in import USER_COUNT
from recommendare import Recommendare
from recommendare.evaluation import DEFAULT_MAX_USERS
from recommendare.models import EaseConfig, FactorsConfig, ItemKnnConfig

# The fraction of the generated ratings that belongs to the N most rated movies, by N.
HEAD_FRACTIONS = {2_500: 0.746, 3_000: 0.785, 10_000: 0.949}
MOVIE_COUNT = 87_585


class Approximation(NamedTuple):
    algorithm: str
    description: str
    metric: str
    settings: dict[str, Any]


def list_approximations(split: Split) -> Iterator[Approximation]:
    movie_counts = sorted(Counter(movie_id for _, movie_id, _ in split.train).values(), reverse=True)

    def scale_head_size(size: int) -> int:
        return sum(total < HEAD_FRACTIONS[size] * len(split.train) for total in accumulate(movie_counts))

    yield Approximation("blend", "samples a 32nd the size", "nDCG", {"sample": 1 / 32})
    head_size = scale_head_size(EaseConfig.films)
    yield Approximation("ease", f"{head_size:,} movies solved exactly", "nDCG", {"films": head_size})
    head_size = scale_head_size(FactorsConfig.max_linked_movies)
    user_count = len(group_by_user(split.train)) * FactorsConfig.max_link_users // USER_COUNT
    settings = {"max_linked_movies": head_size, "max_link_users": user_count}
    yield Approximation(
        "factors", f"links among {head_size:,} movies, from {user_count:,} users", "RMSE", settings
    )
    head_size = scale_head_size(ItemKnnConfig.max_neighbour_movies)
    length = ItemKnnConfig.max_table_size // MOVIE_COUNT
    settings = {"max_neighbour_movies": head_size, "max_stored_neighbours": length}
    yield Approximation("item-knn", f"{length} neighbours kept, among {head_size:,} movies", "RMSE", settings)


def measure_accuracy(r: Recommendare, split: Split, algorithm: str, metric: str, **settings: Any) -> float:
    if metric == "RMSE":
        return split.compute_rmse(r.predict_many(split.test_pairs, algorithm, **settings))
    tests = group_by_user(split.test)
    lists = r.recommend_many(tests, 10, algorithm, **settings)
    return compute_list_metrics(
        ((movie_ids, tests[str(id)]) for id, movie_ids in lists.items()), r.info().scale
    )[0]


def main() -> None:
    data, rows = create_argument_parser(__doc__).parse_args().data, []
    with use_temporary_home() as home, Recommendare() as r:
        split = next(split_ml_1m(data, home))
        sample_size = r.load(split.source, prepare=False).people * DEFAULT_MAX_USERS // USER_COUNT
        for algorithm, description, metric, settings in list_approximations(split):
            scores = (measure_accuracy(r, split, algorithm, metric, **variant) for variant in ({}, settings))
            rows.append([algorithm, description, metric, *(f"{score:.4f}" for score in scores)])
        runs = (r.evaluate(["item-knn"], people=count, folds=2, workers=1) for count in (0, sample_size))
        rmses = [f"{run.results[0].metrics['rmse']:.4f}" for run in runs]
        rows.append(["experiments", f"a sample of {sample_size:,} users (item-knn)", "RMSE", *rmses])
    print_table(("where", "as forced on ml-1m", "metric", "without", "with"), rows)


if __name__ == "__main__":
    main()
