"""User-supplied text is never interpreted as markup, a query, a formula or a path."""

import csv
import json
import shlex
import zipfile
from pathlib import Path

import pytest

from recommendare import Recommendare
from recommendare.io import unescape_formula
from tests.support import movielens
from tests.support.special_text import (
    CONTROL_CHARACTER,
    INVALID_MARKUP,
    SPECIAL_TEXTS,
    UNENCODABLE_TEXTS,
    insert_markup,
    load_special_text_library,
)


def list_files(directory):
    return {path for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def user_id(tmp_path):
    """The id of a registered user, in a library whose ids and titles contain special characters."""
    with Recommendare() as core:
        return load_special_text_library(core, tmp_path / "tables")


def test_special_names_and_titles_round_trip_through_the_store(backend):
    texts = SPECIAL_TEXTS | UNENCODABLE_TEXTS
    with Recommendare() as core:
        core.load("classroom")
        users = [core.register_user({"name": text, "occupation": text}) for text in texts]
        movies = [core.add_movie({"title": text}) for text in texts]
    with Recommendare() as core:
        assert [core.user(user).name for user in users] == list(texts.values())
        assert [core.user(user).occupation for user in users] == list(texts.values())
        assert [core.movie(movie).title for movie in movies] == list(texts.values())
        assert [core.find_movie(text).id for text in texts.values()] == movies


def test_special_ids_round_trip_through_the_store(backend, user_id):
    user, movie = (insert_markup("$set.a.b $where") + suffix for suffix in ("p", "f0"))
    with Recommendare() as core:
        core.user_rate_movie(user, movie, 1.5)
    with Recommendare() as core:
        assert core.ratings(user)[movie] == 1.5
        assert core.movie(movie).title == insert_markup("$set.a.b $where 0")


def test_library_name_is_not_interpreted_as_path_or_query(backend, tmp_path, home):
    names = ["../../up", "a/b\\c", "$where.x", ".*", "%", "_", "a", "A:", 'it\'s "so"', "千"]
    with Recommendare() as core:
        for rating, name in enumerate(names, 1):
            core.load("classroom", name, prepare=False)
            core.user_rate_movie(1, 1, rating / 2)
        core.delete_library(".*")
        core.delete_library("%")
    for rating, name in enumerate(names, 1):
        if name not in (".*", "%"):
            with Recommendare(name) as core:
                assert core.ratings(1)[1] == rating / 2
    assert list(tmp_path.iterdir()) == [home]
    assert not (tmp_path.parent / "up").exists()


def test_commands_print_markup_literally_and_no_control_characters(user_id, run):
    user = shlex.quote(insert_markup("=1+1"))
    movie = shlex.quote("id:" + insert_markup("@SUM(A1)") + "f0")
    command_lines = [
        *(
            f"{command} {user_id}"
            for command in ("recommend", "ratings", "profile", "taste", "kept", "lists")
        ),
        *(f"{command} {user} {movie}" for command in ("predict", "explain")),
        *("people", "libraries", "history", "search long", "friends graphs", f"similar {movie}"),
        *(f"neighbours {user}", f"movie-night {user_id} {user}", f"compare {user}"),
        f"friends suggest {user} --graph library",
        f"import tables/history.csv --user {user_id} --dry-run",
    ]
    for command_line in command_lines:
        result = run(command_line)
        assert result.status == 0, (command_line, result.err)
        assert INVALID_MARKUP in result.out, command_line
        assert not CONTROL_CHARACTER.search(result.out + result.err), command_line


@pytest.mark.parametrize(
    "command_line", ["recommend {}", "rate 1 {} 3", "use {}", "load {}", "recommend 1 -a {}"]
)
def test_error_messages_sanitize_quoted_input(run, command_line):
    run("load classroom")
    result = run(command_line.format(shlex.quote("[/]\x1b[31mzq\x07\u202e")))
    assert result.status == 1
    assert "[/]" in result.err and not CONTROL_CHARACTER.search(result.err)


@pytest.mark.parametrize("file_format", ["csv", "letterboxd"])
@pytest.mark.parametrize("export", [Recommendare.export_profile, Recommendare.export_picks])
def test_csv_export_escapes_formulas(user_id, export, file_format):
    with Recommendare() as core:
        export(
            core,
            user_id,
            "out.csv",
            file_format,
            **({"count": 99} if export is Recommendare.export_picks else {}),
        )
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert any(unescape_formula(cell).startswith("=1+") for cell in cells)
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+")) or CONTROL_CHARACTER.search(cell)]


def test_json_export_does_not_escape_formulas(user_id):
    with Recommendare() as core:
        core.export_profile(user_id, "out.json")
    assert json.dumps(insert_markup("=1+1 0")) in Path("out.json").read_text(encoding="utf-8")


def test_zip_member_paths_are_not_extracted(tmp_path, home):
    archive = movielens.zip_directory(movielens.write_ml_latest(tmp_path / "deep/down/set"))
    with zipfile.ZipFile(archive, "a") as zip_file:
        for name in ("../escaped", "set/../../escaped", str(tmp_path / "escaped"), "..\\escaped"):
            zip_file.writestr(name, "x")
    before = list_files(tmp_path)
    with Recommendare() as core:
        assert core.load(archive).ratings == len(movielens.RATINGS)
    assert list_files(tmp_path) - list_files(home) == before
    assert not [path for path in list_files(home) if "escaped" in path.name]


def test_ids_are_unicode_normalized_and_case_sensitive():
    rows = "user,item,rating\nZo\u00eb,a,1\nZoe\u0308,b,2\nzo\u00eb,a,5\n"
    Path("ratings.csv").write_text(rows, encoding="utf-8")
    with Recommendare() as core:
        assert "differ only in letter case" in " ".join(core.load("ratings.csv").notes)
        assert core.ratings("Zo\u00eb") == core.ratings("Zoe\u0308") == {"a": 1, "b": 2}
