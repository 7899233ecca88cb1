"""The `import`, `kept`, `export` and `bring` commands."""

from pathlib import Path

import pytest

from recommendare import Movie
from tests.support.libraries import create_library, load_rows


@pytest.fixture(autouse=True)
def libraries(home):
    with create_library([(1, 1, 3), (1, 2, 5)], [Movie(1, "Dune", 2021), Movie(2, "Heat", 1995)]) as r:
        movies = [Movie(1, "Heat", 1995), Movie(2, "Emma", 1996), Movie(3, "Emma", 2020)]
        load_rows(r, [(1, 1, 3), (1, 2, 5)], movies, name="small")
        r.register_user({"name": "Sam"})
    Path("mine.csv").write_text("Title,Year,Rating\nHeat,1995,7\nEmma,,8\nDune,2021,10\nAlien,1979,?\n")


def test_dry_run_prints_the_rows_and_changes_nothing(run_json):
    assert run_json("import mine.csv --user Sam --dry-run") == {
        "rows": [
            {"title": "Heat", "year": 1995, "rating": 3.5, "status": "matched", "movie_id": 1},
            {"title": "Emma", "year": None, "rating": 4, "status": "ambiguous", "movie_id": None},
            {"title": "Dune", "year": 2021, "rating": 5, "status": "not_in_catalogue", "movie_id": None},
            {"title": "Alien", "year": 1979, "rating": None, "status": "skipped", "movie_id": None},
        ],
        "would_change": {"ratings": 1, "marks": 0, "listed": 0, "kept": 2},
        "notes": [
            "The ratings were taken to be out of 10.",
            "Columns: title = 'Title', year = 'Year', rating = 'Rating'.",
        ],
    }
    assert run_json("ratings Sam") == []


def test_import_resolve_export_and_migrate(run, run_json):
    assert "Emma (2020) = 3" in run("import mine.csv -u Sam").out
    assert [row["title"] for row in run_json("kept Sam --choose 1=3")["rows"]] == ["Dune"]
    assert run_json("export me.csv -u Sam")["films"] == 3
    assert run("export me.csv -u Sam --format json", stdin="n\n").status
    assert "Heat,1995,3.5" in Path("me.csv").read_text("utf-8")
    run_json("use made-up")
    assert run_json("bring small --dry-run")[0]["user_id"] is None
    run_json("bring small -u Sam")
    assert {row["title"]: row["rating"] for row in run_json("ratings Sam")} == {"Dune": 5, "Heat": 3.5}


def test_ambiguous_date_order_error_names_its_flags(run, run_json):
    Path("dated.csv").write_text("Title,Rating,Date\nHeat,4,01/02/2024\n")
    assert "--day-first" in run("import dated.csv -u Sam").err
    assert run_json("import dated.csv -u Sam --month-first")["changed"]["ratings"] == 1


def test_chosen_column_is_reported_and_a_repeated_import_previews_only_new_rows(run, run_json):
    Path("two.csv").write_text("Title,Score,Stars\nHeat,8.3,4\nEmma,7,2\n")
    assert "--rating-column" in run("import two.csv -u Sam").err
    output = run("import two.csv -u Sam --rating-column stars --choose 2=none").out
    assert "rating = 'Stars'. Not used: 'Score'." in output
    output = run("import two.csv -u Sam --rating-column stars --dry-run").out
    assert "Nothing new to import" in output and "0 ambiguous" in output and "Heat" not in output
