"""The `load` and `details` commands."""

import pytest

from tests.support.movielens import write_ml_latest
from tests.support.tmdb import API_KEY, make_tmdb_error, make_tmdb_movie, run_tmdb_server


@pytest.fixture
def tmdb(monkeypatch, tmp_path):
    write_ml_latest(tmp_path / "set")
    with run_tmdb_server(monkeypatch, [make_tmdb_movie(2002, "The Matrix", 1999, 1002)]) as server:
        yield server


def test_load_passes_table_options_to_the_reader(run, run_json, tmp_path):
    (tmp_path / "plays.csv").write_text("user,item,plays,on\n1,1,3,01/02/2024\n1,1,7,02/01/2024\n2,2,1,\n")
    result = run("load plays.csv --rating-column plays --time-column 4 --day-first --top 8")
    assert "rating = 'plays'" in result.out
    assert "1 repeated rating" in result.out
    assert run_json("use plays")["scale"] == {"lowest": 1, "highest": 7, "top": 8}


def test_load_with_tmdb_caches_details(run, run_json, tmdb):
    assert run_json("load set --with-tmdb")["tmdb"] == {
        "fetched": 1,
        "cached": 0,
        "not_found": 5,
        "failed": 0,
    }
    request_count, output = len(tmdb.requests), run("details 'The Matrix'").out
    for text in ("2 h 16 min", "The Director", "Stream in US", "JustWatch", "TMDB APIs"):
        assert text in output
    assert len(tmdb.requests) == request_count
    assert run_json("details --search matrix")[0]["tmdb_id"] == 2002


def test_rejected_tmdb_key_leaves_the_library_loaded(run, run_json, tmdb):
    tmdb.queued_responses.append(make_tmdb_error(401))
    result = run("load set --with-tmdb")
    assert result.status and "refused the key" in result.err and API_KEY not in result.out + result.err
    assert run_json("details --all")["not_found"] == 5


def test_load_with_tmdb_and_no_key_loads_nothing(run, run_json):
    assert "TMDB_API_KEY" in run("load classroom --with-tmdb").err
    assert run_json("libraries") == []


def test_unrated_marker_error_names_its_flag(run, run_json, tmp_path):
    (tmp_path / "jokes.csv").write_text("user,item,rating\n1,1,-3\n1,2,99\n2,1,8\n")
    assert "--unrated 99" in run("load jokes.csv").err
    assert run_json("load jokes.csv --unrated 99 --no-prepare")["ratings"] == 2


def test_dataset_whose_readme_says_generated_is_labelled_generated(run_json, tmp_path):
    (directory := tmp_path / "set").mkdir()
    (directory / "movies.csv").write_text("movieId,title,genres\n1,Heat (1995),Crime\n")
    (directory / "ratings.csv").write_text("userId,movieId,rating,timestamp\n1,1,4.0,964982703\n")
    assert not run_json("load set --no-prepare")["generated"]
    (directory / "README.txt").write_text("Generated data: the people are made up.\n")
    assert run_json("load set --no-prepare")["generated"]
