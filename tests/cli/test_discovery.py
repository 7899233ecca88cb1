"""Filters, similar movies, group recommendations and the quick start."""

from recommendare import Filters, Recommendare


def get_movie_ids(picks):
    return [pick["movie_id"] for pick in picks]


def test_filters_and_marks_apply_to_recommendations(run_json, run, classroom):
    user_id = run_json("register --name Sam")["id"]
    with Recommendare() as r:
        expected = r.recommend(
            user_id, filters=Filters(["Sci-Fi", "Animation"], ["Horror"], None, 2000, gems=-1)
        )
    flags = "--genre sci-fi,animation --without horror --years -2000 --gems -1"
    first, second, *_ = movie_ids = get_movie_ids(run_json(f"recommend Sam {flags}"))
    assert movie_ids == [pick.movie_id for pick in expected]
    run_json(f"mark Sam {first} seen")
    run_json(f"mark Sam {second} Watchlist")
    assert get_movie_ids(run_json("recommend Sam --watchlist")) == [second]
    assert [row["mark"] for row in run_json("marks Sam")] == ["seen", "watchlist"]
    assert "1990-2005" in run("recommend Sam --years 90s").err


def test_similar_movie_night_and_taste(run_json, run, classroom):
    assert len(set(get_movie_ids(run_json("similar 1 2"))) - {1, 2}) == 6
    for pick in run_json("movie-night Ana Ben --strategy least-misery"):
        assert pick["score"] == min(member["rating"] for member in pick["members"])
    assert "Ben" in run("movie-night Ana Ben").out.splitlines()[2]
    assert sum(run_json("taste Ana")["histogram"]) == len(run_json("ratings Ana"))
    assert "Crowd's share" in run("taste Ana").out


def test_quick_start_repeats_the_prompt_after_invalid_input(run_json, run, classroom):
    run_json("register --name Sam")
    (first,) = run_json("quick-start Sam -n 1")
    result = run("quick-start Sam", stdin="9\nmaybe\n4,5\n\nq\n")
    assert result.err.count(first["title"]) == 3
    assert [(row["movie_id"], row["rating"]) for row in run_json("ratings Sam")] == [(first["id"], 4.5)]
    assert [row["mark"] for row in run_json("marks Sam")] == ["unseen"]
