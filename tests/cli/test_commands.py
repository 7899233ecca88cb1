"""The basic commands, global options, table rendering and shell completion."""

import sys

import pytest
from rich.cells import cell_len

from recommendare import Recommendare
from tests.support.libraries import create_library, generate_ratings


def test_rating_changes_recommendations_and_can_be_undone(backend, classroom, run_json):
    user = run_json("register --name Zed --sex f --age 30 --zip-code 01234")
    assert (user["gender"], user["age"], user["zip_code"]) == ("F", 30, "01234")
    first = run_json("recommend zed -a baseline")[0]["movie_id"]
    assert run_json(f"rate zed {first} 4,5") == {"user_id": user["id"], "movie_id": first, "rating": 4.5}
    assert first not in [pick["movie_id"] for pick in run_json("recommend zed -a baseline")]
    run_json(f"unrate zed {first}")
    assert run_json("ratings zed") == []
    assert run_json("history")[0] == run_json("undo")
    assert [(row["movie_id"], row["rating"]) for row in run_json("ratings zed")] == [(first, 4.5)]


def test_json_values_match_the_api(classroom, run_json):
    with Recommendare() as r:
        picks = run_json("recommend 1 -n 2 -a hybrid -k 1")
        assert picks == run_json("recommend 1 -n 2 -a hybrid --set neighbours=1")
        assert [(pick["movie_id"], pick["predicted_rating"]) for pick in picks] == [
            (pick.movie_id, pick.predicted_rating) for pick in r.recommend(1, 2, "hybrid", neighbours=1)
        ]
        predicted = [row["predicted_rating"] for row in run_json("predict 1 2 3 -a slope-one")]
        assert predicted == pytest.approx(r.predict(1, [2, 3], "slope-one"))
        assert run_json("explain 1 2")["predicted_rating"] == pytest.approx(r.predict(1, [2])[0])
        assert run_json("similarity 1 2")["similarity"] == r.similarity(1, 2)
        assert run_json("deviation 1 2")["deviation"] == r.deviation(1, 2).value
        assert [row["id"] for row in run_json("neighbours 1")] == [row.person.id for row in r.neighbours(1)]
        assert [row["name"] for row in run_json("algorithms")] == [info.name for info in r.algorithms()]


def test_tables_fit_the_terminal_and_do_not_interpret_markup(classroom, run, run_json):
    movie_id = run_json(f"add-movie '[REC] [/] :smile: {'長' * 60}' --year 2007")["id"]
    run_json("register --name '[bold]Zed'")
    run_json(f"rate '[bold]Zed' {movie_id} 3")
    for command_line, text in {
        "recommend 1 -a baseline": "[REC] [/] :smile:",
        f"predict 1 {movie_id} -a slope-one": "* A fallback",
        f"explain 1 {movie_id}": "[REC] [/] :smile:",
        "search rec": "[REC] [/] :smile:",
        "ratings '[bold]Zed'": "[REC] [/] :smile:",
        "history": "Added [REC]",
        "people": "[bold]Zed",
        "profile '[bold]Zed'": "[bold]Zed",
        "neighbours 1": "Similarity",
        "libraries": "*  classroom",
    }.items():
        status, out, _ = run(command_line)
        assert status == 0 and text in out and "(generated)" in out, command_line
        assert max(map(cell_len, out.splitlines())) <= 80 and "…" not in out, command_line


def test_json_mode_discloses_generated_data_on_stderr(classroom, run):
    assert "generated" in run("--json recommend 1").err


def test_profile_flags_change_only_their_fields(classroom, run_json):
    first, second = classroom["genres"][:2]
    run_json(f"register --name Zed --age 30 --occupation baker --likes {first} --likes {second}")
    edited = run_json("profile zed --age '' --name Zoe")
    assert (edited["name"], edited["age"], edited["occupation"]) == ("Zoe", None, "baker")
    assert set(edited["likes"]) == {first, second}


def test_add_movie_is_idempotent(classroom, run):
    assert run("add-movie Zork --year 2016").out.startswith("Added Zork (2016)")
    assert "already here" in run("add-movie zork --year 2016").out


def test_global_options_work_before_or_after_the_command(mongodb_uri, run, run_json):
    run_json(f"--mongodb {mongodb_uri} load classroom --name one")
    run_json(f"load classroom --name two --mongodb {mongodb_uri}")
    assert run_json("libraries") == []
    assert run_json(f"where --mongodb {mongodb_uri}")["store"] == "MongoDB"
    run_json(f"--library one register --name Zed --mongodb {mongodb_uri}")
    assert run_json(f"--mongodb {mongodb_uri} people zed") == []
    assert len(run_json(f"--mongodb {mongodb_uri} people zed --library one")) == 1


def test_use_changes_the_current_library(classroom, run_json):
    run_json("load classroom --name other")
    run_json("use classroom")
    assert {row["name"]: row["current"] for row in run_json("libraries")} == {
        "classroom": True,
        "other": False,
    }


@pytest.mark.parametrize(
    ("command_line", "warning", "listing"),
    [("delete-library classroom", "30 ratings", "libraries"), ("delete-user zed", "0 ratings", "people zed")],
)
def test_deletion_requires_confirmation(classroom, run, run_json, command_line, warning, listing):
    run_json("register --name Zed")
    for answer in ("", "\n", "n\n"):
        status, out, err = run(command_line, answer)
        assert (status, out) == (1, "") and warning in err
    assert len(run_json(listing)) == 1
    assert run(command_line, "y\n").status == 0
    assert run_json(listing) == []


@pytest.mark.parametrize(
    ("partial_line", "expected"),
    [
        ("recommend A", ["Ana"]),
        ("recommend 1 -a sl", ["slope-one"]),
        ("recommend 1 --without Ho", ["Horror"]),
        ("use c", ["classroom"]),
        ("recommend --library missing A", []),
    ],
)
def test_completion_offers_only_shell_safe_names(classroom, run, monkeypatch, capsys, partial_line, expected):
    run("register --name 'A;ls'")
    monkeypatch.setenv("_RECOMMENDARE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"recommendare {partial_line}")
    monkeypatch.setenv("COMP_CWORD", str(len(partial_line.split())))
    with pytest.raises(SystemExit):
        run("")
    assert capsys.readouterr().out.split() == expected


def test_training_on_first_use_reports_progress_on_a_terminal(run, monkeypatch):
    create_library(*generate_ratings(0, 20, 30)).close()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Learning tastes" in run("recommend 1 -a factors").err
