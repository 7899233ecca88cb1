"""Filters, marks, reranking, similar movies, group lists, questions and taste statistics."""

from statistics import mean

import pytest

from recommendare import Filters, Movie, Recommendare, RecommendareError
from recommendare.filters import parse_years
from recommendare.models.reranking import extract_series_name
from tests.support.libraries import create_library, generate_ratings, get_movie_ids

ALGORITHMS = [algorithm.name for algorithm in Recommendare.algorithms()]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Recommendare(home=tmp_path_factory.mktemp("demo"), refit=False) as r:
        r.load("demo")
        yield r


@pytest.fixture
def r():
    with create_library(*generate_ratings(1, 30, 40)) as r:
        yield r


def register_user_who_likes(r, *titles):
    user = r.register_user()
    r.rate_movies(user, {r.find_movie(title).id: 5 for title in titles})
    return user


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_filters_and_marks_select_exactly_the_eligible_movies(r, algorithm):
    user = r.register_user()
    r.rate_movies(user, {1: 5, 2: 1})
    eligible = [
        movie.id
        for movie in map(r.movie, range(3, 41))
        if {"Drama", "Comedy"} & set(movie.genres)
        and "Horror" not in movie.genres
        and 1955 <= movie.year <= 1985
    ]
    for movie, mark in zip(eligible, ["seen", "dismissed", "watchlist", "unseen"], strict=False):
        r.mark_movie(user, movie, mark)
    for gems, variety in [(0, 0), (1, 1)]:
        filters = Filters(["drama", "Comedy"], ["horror"], 1955, 1985, gems, variety)
        assert sorted(get_movie_ids(r.recommend(user, 99, algorithm, filters=filters))) == eligible[2:]
        assert len(r.recommend(user, 3, algorithm, filters=filters)) == 3
    (pick,) = r.recommend(user, 10, algorithm, watchlist=True)
    assert (pick.movie_id, pick.on_watchlist) == (eligible[2], True)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_recommend_many_equals_recommend(algorithm):
    rows, movies, users = generate_ratings(2, 12, 120, density=0.2)
    movies[60] = Movie(61, movies[1].title, movies[1].year)
    with create_library(rows, movies, users) as r:
        r.mark_movie(3, r.recommend(3, 1, algorithm, seed=0)[0].movie_id, "dismissed")
        for count in (3, 500):
            for user, listed in r.recommend_many(None, count, algorithm, seed=0).items():
                scores = {pick.movie_id: pick.score for pick in r.recommend(user, count, algorithm, seed=0)}
                assert len(listed) == len(scores)
                assert [scores[movie] for movie in listed[:3]] == pytest.approx(
                    list(scores.values())[:3], rel=1e-3
                )


def test_marks_are_stored_and_undone(backend, r):
    r.mark_movie(1, 40, "watchlist")
    r.mark_movie(1, 39, "seen")
    r.mark_movie(1, 39, None)
    r.undo()
    with Recommendare() as reopened:
        assert reopened.marks(1) == {40: "watchlist", 39: "seen"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.recommend(1, filters=Filters(["Dramma"])), "Did you mean 'Drama'"),
        (
            lambda r: r.recommend(1, filters=Filters("Drama", "drama")),
            "Drama must not be in both genres and without",
        ),
        (lambda r: Filters(year_from=2000, year_to=1990), "2000.*1990"),
        (lambda r: Filters(gems=float("nan")), "from -1 to 1"),
        (lambda r: r.mark_movie(1, 1, "sen"), "Did you mean 'seen'"),
        (lambda r: r.movie_night([1, 2], strategy="misery"), "least-misery"),
        (lambda r: r.movie_night([]), "at least one|empty"),
        (lambda r: r.similar([999]), "999"),
        (lambda r: parse_years("the nineties"), "1990-2005"),
    ],
)
def test_invalid_input_raises_descriptive_error(r, call, message):
    with pytest.raises(RecommendareError, match=message):
        call(r)


def test_parse_years_accepts_open_and_closed_ranges():
    spans = ["1990-2005", "1990 -", "-1960", "1999", ""]
    assert list(map(parse_years, spans)) == [
        (1990, 2005),
        (1990, None),
        (None, 1960),
        (1999, 1999),
        (None, None),
    ]


def test_series_name_drops_sequel_suffix():
    titles = [
        "Toy Story 3",
        "The Godfather: Part II",
        "Harry Potter and the Goblet of Fire",
        "Rocky IV",
        "Apollo",
    ]
    assert list(map(extract_series_name, titles)) == [
        "toy story",
        "godfather",
        "harry potter",
        "rocky",
        "apollo",
    ]


def test_mean_popularity_decreases_as_gems_increases(demo):
    user = register_user_who_likes(demo, "Alien", "The Thing", "Blade Runner")
    counts = {row.movie.id: row.rating_count for row in demo.search_movies("", 999)}
    mean_counts = [
        mean(counts[movie] for movie in get_movie_ids(demo.recommend(user, filters=Filters(gems=gems))))
        for gems in (-1, 0, 1)
    ]
    assert mean_counts[0] > mean_counts[1] > 1.5 * mean_counts[2]


def test_maximum_variety_lists_each_series_once(demo):
    user = register_user_who_likes(
        demo, "Toy Story", "Star Wars", "The Lord of the Rings: The Fellowship of the Ring"
    )
    plain, varied = (
        {
            extract_series_name(pick.title)
            for pick in demo.recommend(user, 15, filters=Filters(variety=variety))
        }
        for variety in (0, 1)
    )
    assert len(plain) < len(varied) == 15


def test_similar_needs_no_user_and_names_nearest_seed(demo):
    totoro, halloween = (demo.find_movie(title).id for title in ("My Neighbor Totoro", "Halloween"))
    assert all("Animation" in pick.genres for pick in demo.similar(totoro, 5))
    both = demo.similar([totoro, halloween], 20)
    assert not {totoro, halloween} & set(get_movie_ids(both))
    for pick in both:
        if "Horror" in pick.genres or "Animation" in pick.genres:
            assert pick.reasons[0].movie_id == (halloween if "Horror" in pick.genres else totoro)


def test_movie_night_orders_by_aggregate_of_member_ratings(demo):
    group = [
        register_user_who_likes(demo, "Halloween", "The Exorcist"),
        register_user_who_likes(demo, "Toy Story", "Up"),
        7,
    ]
    dismissed = demo.movie_night(group)[0].movie_id
    demo.mark_movie(group[1], dismissed, "dismissed")
    for strategy, aggregate in (("average", mean), ("least-misery", min)):
        picks = demo.movie_night(group, 10, strategy, filters=Filters(without=["War"], year_from=1980))
        assert len(picks) == 10
        assert dismissed not in get_movie_ids(picks)
        assert [pick.score for pick in picks] == sorted((pick.score for pick in picks), reverse=True)
        for pick in picks:
            assert pick.year >= 1980
            assert pick.score == pytest.approx(aggregate(member.rating for member in pick.members))
            assert sum(member.seen for member in pick.members) <= 1
            for member in pick.members:
                own_rating = demo.ratings(member.user_id).get(pick.movie_id)
                assert member.rated == member.seen == (own_rating is not None)
                assert member.rating == pytest.approx(
                    own_rating or demo.predict(member.user_id, [pick.movie_id])[0]
                )
    assert not any(
        member.seen for pick in demo.movie_night(group, 50, rewatch=False) for member in pick.members
    )


def test_questions_do_not_repeat(r):
    user, asked = r.register_user(), []
    while movies := r.questions(user):
        asked.append(movies[0].id)
        if len(asked) % 3:
            r.user_rate_movie(user, asked[-1], 4)
        else:
            r.mark_movie(user, asked[-1], "unseen")
    assert sorted(asked) == list(range(1, 41))
    assert len(r.recommend(user, 99)) == 13


def test_taste_matches_manual_computation():
    movies = [
        Movie(1, "A", 1995, ("Drama",)),
        Movie(2, "B", 1999, ("Drama", "War")),
        Movie(3, "C", 2001, ("War",)),
    ]
    with create_library([(1, 1, 5), (1, 2, 3), (2, 1, 3), (2, 2, 4), (2, 3, 1), (3, 1, 2)], movies) as r:
        r.user_rate_movie(3, 3, 0.5)
        taste = r.taste(1)
    assert taste.histogram == (0, 0, 0, 0, 0, 1, 0, 0, 0, 1)
    assert taste.crowd_histogram == (1, 1, 0, 1, 0, 2, 0, 1, 0, 1)
    drama, war = taste.genres
    assert (drama.count, drama.share, drama.crowd_share, drama.mean, drama.crowd_mean) == (
        2,
        1,
        5 / 7,
        4,
        3.25,
    )
    assert (war.label, war.share, [row.label for row in taste.decades]) == ("War", 0.5, ["1990s"])
    assert taste.held_out is None
