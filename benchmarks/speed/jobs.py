"""Jobs that run in a process of their own: `python -m benchmarks.speed.jobs NAME ARGUMENTS` prints JSON."""

import asyncio
import json
import random
import sys
import time
from importlib import import_module
from statistics import median

lazy from textual.app import App
lazy from textual.widgets import DataTable

from benchmarks.timing import time_call, time_median
from recommendare import Filters, Recommendare


def _sample_user_ids(r: Recommendare, count: int) -> list[int]:
    """MovieLens numbers its users from 1. The app's measurements use user 1."""
    return random.Random(0).sample(range(2, r.info().people + 1), count)


def time_load(source: str) -> float:
    # The peer's import is not timed either.
    import_module("polars")
    with Recommendare(live=False) as r:
        for library in r.libraries():
            r.delete_library(library.name)
        return time_call(lambda: r.load(source, prepare=False))[0]


def list_algorithms() -> list[str]:
    with Recommendare() as r:
        return [algorithm.name for algorithm in r.algorithms()]


def time_prepare(algorithm: str) -> float:
    with Recommendare(refit=False) as r:
        # A change makes any saved parameters stale, so that `prepare` fits them.
        movie_id, rating = next(iter(r.ratings(2).items()))
        r.user_rate_movie(2, movie_id, rating % r.info().scale.top + 0.5)
        r.undo()
        return time_call(r.prepare, algorithm)[0]


def fit_missing_models() -> None:
    with Recommendare(refit=False) as r:
        for algorithm in r.algorithms():
            r.recommend(1, 1, algorithm.name)


def time_top_ten(algorithm: str) -> float:
    with Recommendare(refit=False) as r:
        r.recommend(1, 10, algorithm)
        return time_median(lambda user_id: r.recommend(user_id, 10, algorithm), _sample_user_ids(r, 15))


def time_api_calls(history: str) -> dict[str, float]:
    """Return each call's median seconds over distinct random users."""
    with Recommendare(refit=False) as r:
        movie_ids = [row.movie.id for row in r.search_movies("", 100)]
        filters = Filters(genres=("Comedy",), year_from=1980, gems=0.5, variety=0.5)

        def rate_and_undo(user_id: int) -> None:
            r.user_rate_movie(user_id, movie_ids[user_id % 100], 3.3)
            r.recommend(user_id)
            r.undo()

        def import_and_undo(_: int) -> None:
            r.import_history({"name": "Benchmark"}, history)
            r.undo()

        calls = {
            "rate, top ten and undo": rate_and_undo,
            "top ten with filters and reranking": lambda id: r.recommend(id, filters=filters),
            "predict 100 movies": lambda id: r.predict(id, movie_ids),
            "explain": lambda id: r.explain(id, movie_ids[id % 100]),
            "title search": lambda id: r.search_movies(r.movie(movie_ids[id % 100]).title[:9]),
            "user search": lambda id: r.search_users(str(id)[:3]),
            "neighbours": r.neighbours,
            "more like this": lambda id: r.similar(movie_ids[id % 100], user=id),
            "next question": r.questions,
            "movie night for three": lambda id: r.movie_night([id, id - 1, 1]),
            "taste": r.taste,
            "taste neighbours": r.taste_neighbours,
            "compare": r.compare,
            "import a history and undo": import_and_undo,
            "suggest friends": lambda _: r.suggest_friends("Mercutio"),
        }
        return {task: time_median(call, _sample_user_ids(r, 7)) for task, call in calls.items()}


def time_experiments() -> dict[str, float]:
    with Recommendare(refit=False) as r:
        return {
            "compare 50 users' lists": time_call(lambda: r.compare_everyone(people=50))[0],
            "evaluate baseline": time_call(lambda: r.evaluate(["baseline"], workers=1))[0],
            "evaluate friends": time_call(lambda: r.evaluate(protocol="removal", workers=1))[0],
        }


def count_ratings() -> int:
    with Recommendare() as r:
        return len(r.ratings(1))


def list_expected_output(*queries: str) -> dict[str, object]:
    """Return the text that the app must draw in response to each key that will be sent."""
    with Recommendare() as r:
        return {
            "users": [(str(id), r.user(id).label) for id in [*_sample_user_ids(r, 14), 1]],
            "searches": [
                [(key, r.search_movies(query[:end], 1)[0].movie.name) for end, key in enumerate(query, 1)]
                for query in queries
            ],
        }


def time_table_refill() -> float:
    """The lower bound for a key: clearing, filling and rendering a bare table of 20 rows."""

    async def measure_refills() -> float:
        times, table = [], DataTable()
        async with App().run_test(size=(120, 30)) as pilot:
            await pilot.app.mount(table)
            table.add_columns("rank", "title", "stars")
            for round_index in range(40):
                start = time.perf_counter()
                table.clear().add_rows((str(row), f"Film {round_index} {row}", "4.5") for row in range(20))
                table.render_lines(table.size.region)
                times.append(time.perf_counter() - start)
                await pilot.pause()
        return median(times)

    return asyncio.run(measure_refills())


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
