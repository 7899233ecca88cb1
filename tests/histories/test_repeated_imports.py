"""Repeated imports: the later action takes precedence, and earlier choices of matches are remembered."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from recommendare import Movie
from tests.support.libraries import load_rows

LETTERBOXD_HEADER = "Date,Name,Year,Letterboxd URI,Rating\n"


@pytest.fixture
def advance_clock(monkeypatch):
    """A function that advances the clock, and returns a date between the old time and the new."""

    def advance():
        now = datetime.now(UTC)
        monkeypatch.setattr("time.time", lambda: (now + timedelta(days=5)).timestamp())
        return f"{now + timedelta(days=3):%Y-%m-%d}"

    return advance


@pytest.mark.parametrize("date", ["", "2020-05-01", f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%d}"])
def test_reimport_preserves_manual_edits(r, sam, write, date):
    rows = ["Heat,4,", "Amelie,5,", "Alien,,planned", "Toy Story 2,,watched"]
    path = write("Title,Rating,Status,Date\n" + "".join(f"{row},{date}\n" for row in rows))
    r.import_history(sam, path)
    r.remove_rating(sam, 1)
    r.rate_movies(sam, {4: 2, 3: 1})
    r.mark_movie(sam, 7, None)
    r.mark_movie(sam, 6, "watchlist")
    result = r.import_history(sam, path)
    assert (r.ratings(sam), r.marks(sam)) == ({4: 2, 3: 1}, {6: "watchlist"})
    assert result.summary == "Nothing new to import; 4 films changed here later left alone"


def test_row_dated_after_removal_is_imported(r, sam, write, advance_clock):
    text = "Title,Rating,Status,Date\nHeat,4,,{0}\nAlien,,planned,{0}\n"
    r.import_history(sam, write(text.format("2020-05-01")))
    r.remove_rating(sam, 1)
    r.mark_movie(sam, 7, None)
    r.import_history(sam, write(text.format(advance_clock())))
    assert (r.ratings(sam), r.marks(sam)) == ({1: 4}, {7: "watchlist"})


def test_undone_import_can_be_repeated(r, sam, write):
    path = write("Title,Rating\nHeat,4\nAlien,\n")
    r.import_history(sam, path)
    r.undo()
    r.import_history(sam, path)
    assert (r.ratings(sam), r.marks(sam)) == ({1: 4}, {7: "seen"})


def test_viewing_clears_imported_watchlist_mark_but_not_later_manual_mark(r, sam, write):
    watchlist = write("Title,Year\nHeat,1995\n", "watchlist.csv")
    r.import_history(sam, watchlist)
    r.mark_movie(sam, 7, "watchlist")
    r.import_history(sam, write("Title,Rating,Date\nHeat,4,2020-05-01\nAlien,,2020-05-01\n"))
    r.import_history(sam, watchlist)
    assert (r.ratings(sam), r.marks(sam)) == ({1: 4}, {7: "watchlist"})


def test_preview_reports_pending_changes(r, sam, write):
    text = "Title,Year,Rating\nHeat,1995,4\nAlien,1979,3\nParasite,2019,5\n"
    r.import_history(sam, write(text))
    r.remove_rating(sam, 7)
    preview = r.preview_import(write(text + "Amelie,2001,5\n"), sam)
    assert (
        preview.changes.format_summary("Imports") == "Imports 1 rating; 1 film changed here later left alone"
    )
    assert [(row.is_new, row.note) for row in preview.rows] == [
        (False, "already here"),
        (False, "changed here later"),
        (False, ""),
        (True, ""),
    ]


def test_rejected_candidates_are_remembered_until_new_candidate_is_added(r, sam, write):
    path = write("Title,Year,Rating\nEmma,1996,4\n")
    r.import_history(sam, path, {0: None})
    for history in (path, r.get_kept_history(sam)):
        assert [row.status for row in r.preview_import(history, sam).rows] == ["not_in_catalogue"]
    added = r.add_movie({"title": "Emma", "year": 1996, "imdb_id": 77})
    assert r.ratings(sam) == {added: 4}
    assert r.preview_import(path, sam).rows[0].movie.id == added


def test_changed_choice_retracts_entries_of_mismatched_movie(r, sam, write):
    path = write("Title,Rating\nHeat,4\nAlien,3\n")
    r.import_history(sam, path)
    r.user_rate_movie(sam, 7, 1)
    r.import_history(sam, path, {0: 2, 1: None})
    assert r.ratings(sam) == {2: 4, 7: 1}


def test_imported_mark_only_advances(r, sam, write):
    marks = []
    for status in ("planned", "dropped", "completed", "planned"):
        r.import_history(sam, write(f"Title,Status\nHeat,{status}\n"))
        marks.append(r.marks(sam)[1])
    assert marks == ["watchlist", "dismissed", "seen", "seen"]


def test_rows_with_different_uris_are_different_movies(r, sam, write):
    write(LETTERBOXD_HEADER + "2024-02-01,Heat,1995,a1,5\n2024-03-02,Heat,1995,zz,1\n", "export/ratings.csv")
    diary = "Date,Name,Year,Letterboxd URI,Rating,Watched Date\n2024-04-01,Heat,1995,d1,2,2024-04-01\n"
    write(diary, "export/diary.csv")
    result = r.import_history(sam, "export")
    assert ([row.status for row in result.preview.rows], r.ratings(sam)) == (["ambiguous"] * 2, {})
    r.export_profile(sam, "me.csv")
    assert r.kept_rows(r.import_history({}, "me.csv").user) == r.kept_rows(sam)

    r.import_history(sam, r.get_kept_history(sam), {0: 1})
    for history in (r.get_kept_history(sam), "export", "export/ratings.csv"):
        assert r.import_history(sam, history).preview.rows[-1].status == "not_in_catalogue"
    assert (r.ratings(sam), [row.rating for row in r.kept_rows(sam)]) == ({1: 5}, [1])


def test_same_title_a_year_later_does_not_override_exact_match(r, sam, write):
    r.import_history(sam, write(LETTERBOXD_HEADER + "2024-02-01,Heat,1995,a,5\n2024-03-02,Heat,1996,b,1\n"))
    r.import_history(sam, r.get_kept_history(sam))
    assert (r.ratings(sam), [row.year for row in r.kept_rows(sam)]) == ({1: 5}, [1996])


def test_letterboxd_export_follows_its_import_format(r, write):
    titles = ["+1", 'The "Teddy" Bears, Again', "=SUM(A1)"]
    load_rows(
        r, [(1, 1, 5), (1, 2, 0.5)], [Movie(id, title, 2013) for id, title in enumerate(titles, 1)], name="b"
    )
    text = 'Title,Rating,Date\n+1,4,2024-03-25\n"The ""Teddy"" Bears, Again",3.5,\n=SUM(A1),,\n'
    user = r.import_history({}, write(text)).user
    r.export_profile(user, "out.csv", "letterboxd")
    assert Path("out.csv").read_text().splitlines() == [
        "imdbID,tmdbID,Title,Year,Rating,WatchedDate",
        ",,+1,2013,4.0,2024-03-25",
        r',,"The \"Teddy\" Bears, Again",2013,3.5,',
        ",,'=SUM(A1),2013,,",
    ]
    assert [row.title for row in r.read_history("out.csv").rows] == titles


def test_letterboxd_export_is_split_at_one_megabyte(r):
    movies = [Movie(id, f"{id} {'é' * 900}") for id in range(1, 701)]
    load_rows(r, [(1, movie.id, 4) for movie in movies], movies, name="long")
    Path("out-2.csv").write_text("existing content")
    with pytest.raises(ValueError, match=r"out-2\.csv exists"):
        r.export_profile(1, "out.csv", "letterboxd")
    assert not Path("out.csv").exists()
    result = r.export_profile(1, "out.csv", "letterboxd", overwrite=True)
    assert result.movie_count == 700
    assert [path.name for path in result.paths] == ["out.csv", "out-2.csv"]
    assert all(path.stat().st_size <= 10**6 for path in result.paths)
    titles = [row.title for path in result.paths for row in r.read_history(path).rows]
    assert titles == [movie.title for movie in movies]
