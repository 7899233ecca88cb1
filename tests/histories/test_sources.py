"""Each site's export, and tables with columns that change what a row means."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from recommendare import Movie, Recommendare
from recommendare.errors import FormatError, OptionRequiredError
from tests.support.libraries import create_library

CASES = Path(__file__).parents[1] / "cases"
MOVIES = [
    Movie(1, "Toy Story", 1995, imdb_id=114709, tmdb_id=862),
    Movie(2, "Jumanji", 1995, imdb_id=113497, tmdb_id=8844),
    Movie(3, "Heat", 1995, imdb_id=113277, tmdb_id=949),
    Movie(4, "Casino", 1995, imdb_id=112641, tmdb_id=524),
    Movie(5, "Fargo", 1996),
    Movie(6, "Back to the Future", 1985, imdb_id=88763, tmdb_id=105),
    Movie(7, "The Matrix", 1999, imdb_id=133093, tmdb_id=603),
    Movie(8, "Fight Club", 1999),
    Movie(9, "GoldenEye", 1995),
    Movie(10, "Groundhog Day", 1993),
    Movie(11, "Seven", 1995),
    Movie(12, "Aladdin", 1992),
    Movie(13, "Iron Man 2", 2010),
    Movie(14, "Friday the 13th Part VI: Jason Lives", 1986),
    Movie(15, "Mission: Impossible", 1996),
    Movie(16, "Dune", 1984, tmdb_id=841),
]
LETTERBOXD_HEADER = "Date,Name,Year,Letterboxd URI"


@pytest.fixture
def r():
    with create_library([(1, 1, 0.5), (1, 2, 5)], MOVIES) as library:
        yield library


def import_profile(r, history):
    """Import into a new user, and return each rating, mark or "kept" by title."""
    user = r.import_history({}, history).user
    entries = {r.movie(id).title: value for id, value in (r.marks(user) | r.ratings(user)).items()}
    return entries | {row.label: "kept" for row in r.kept_rows(user)}


def create_trakt_item(title, year, **fields):
    return {
        "type": "movie",
        "movie": {"title": title, "year": year, "ids": {"trakt": 1, "imdb": None}},
    } | fields


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("letterboxd-multiline", "Letterboxd", {"Toy Story": 4.5, "Heat": 5, "Anora (2024)": "kept"}),
        ("letterboxd-import-format.csv", "Letterboxd", {"Toy Story": 4.5, "Casino": 3.5}),
        ("tmdb-with-series.csv", "TMDB", {"Toy Story": 4.5}),
        ("tmdb-low-ratings.csv", "TMDB", {"Toy Story": 2.5, "Heat": 1.5}),
        ("simkl.csv", "Simkl", {"Toy Story": 4.5, "Casino": "watchlist"}),
        ("yamtrack.csv", "Yamtrack", {"Toy Story": 4.5, "Casino": "watchlist"}),
        ("NetflixViewingHistory.csv", "Netflix", {"Groundhog Day": "seen"}),
        ("trakt", "Trakt", {"Toy Story": 4.5, "Heat": "seen", "Jumanji": "watchlist"}),
        ("trakt/ratings-movies.json", "Trakt", {"Toy Story": 4.5}),
        ("trakt/watched-history-1.json", "Trakt", {"Heat": "seen"}),
        ("trakt/lists-watchlist.json", "Trakt", {"Jumanji": "watchlist"}),
        ("criticker.csv", "Criticker", {"Toy Story": 4.5, "Jumanji": 0.5}),
        ("release-date-column.csv", "A table", {"Heat": 5, "Aladdin (2019)": "kept"}),
        ("two-rating-columns.csv", "A table", {"Toy Story": 1, "Casino": 4}),
    ],
)
def test_case_file_gives_expected_profile(r, name, source, expected):
    path = CASES / name
    if path.is_dir():
        copy = shutil.make_archive("export", "zip", path.parent, path.name)
    else:
        copy = shutil.copy(path, name.partition("/")[2] or "renamed.csv")
    assert r.read_history(path).source == source
    assert import_profile(r, path) == import_profile(r, copy) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Title,Type,Rating\nHeat,TV Movie,4\nFargo,TV,90\nSeven,Book,2\n", {"Heat": 4}),
        ("Title,Category,Rating\nHeat,Video game adaptation,4\nFargo,TV show,5\n", {"Heat": 4}),
        ("Title,Season,Rating\nHeat,,4\nFargo,2,5\n", {"Heat": 4}),
        ("Title,Rating,Status\nHeat,4,Done\nFargo,8.1,Plan to watch\n", {"Heat": 4, "Fargo": "watchlist"}),
        (
            "Title,Status\nHeat,Watched\nFargo,Dropped\nSeven,Lent out\n",
            {"Heat": "seen", "Fargo": "dismissed"},
        ),
        ("Title,Rating,Status\nHeat,,Released\n", {"Heat": "seen"}),
        (
            "Title,Watched,Rating\nHeat,x,\nFargo,,\nSeven,No,\n",
            {"Heat": "seen"} | dict.fromkeys(("Fargo", "Seven"), "watchlist"),
        ),
        ("Title,Rating,Watchlist\nHeat,4,FALSE\nFargo,,TRUE\n", {"Heat": 4, "Fargo": "watchlist"}),
        (
            "Title,Release date,Rating\nAladdin,5/24/19,2\nHeat,15-Dec-95,5\n",
            {"Heat": 5, "Aladdin (2019)": "kept"},
        ),
        ("Title,Released,Rating\nAladdin,43609,2\n", {"Aladdin (2019)": "kept"}),
        ("Title,Rating,Stars,Score\nHeat,PG-13,Al Pacino,4\n", {"Heat": 4}),
        ("Title,IMDb,Metascore,Rating\nHeat,8.3,76,4\nFargo,8,85,3\n", {"Heat": 4, "Fargo": 3}),
        ("Title,Year,Rating,Notes\nHeat,1995,4\nFargo,3\nSeven,1995,2,a,b\n", {"Heat": 4}),
        ('Title,Rating,Notes\nHeat,4,"a; b; c\nd; e; f\ng; h; i"\n', {"Heat": 4}),
        ("Title,Rating,Rating10,WatchedDate\nHeat,4,,\nFargo,,3,\n", {"Heat": 4, "Fargo": 1.5}),
        ('Title,Year,Rating\nHeat,"1,995",4\nFargo,1996,3\nTotal,,7\n', {"Heat": 4, "Fargo": 3}),
        ("Title,Rating,Watchlist\nHeat,4,Yes\nFargo,0,Yes\n", {"Heat": 4, "Fargo": "watchlist"}),
        ("Title,Rating,Type (Movie/TV)\nHeat,4,Movie\nFargo,5,TV Drama\nSeven,1,Paperback\n", {"Heat": 4}),
        ("Title,Rating,Is Movie\nHeat,4,TRUE\nFargo,5,FALSE\n", {"Heat": 4}),
        ("Title,Rating,Type,Format\nHeat,4,Crime,TV\nFargo,5,Music,Cinema\n", {"Heat": 4, "Fargo": 5}),
        ("Title,Rating,Season,Episode\nHeat,4,Summer,1\nFargo,5,Winter,2\n", {"Heat": 4, "Fargo": 5}),
        ("Title,Rating,Watched (Y/N)\nHeat,4,Y\nFargo,,N\n", {"Heat": 4, "Fargo": "watchlist"}),
        ("Title,Rating,Status\nHeat,4,Seen\nFargo,7.9,Not watched yet\n", {"Heat": 4, "Fargo": "watchlist"}),
        ("Title,Rating,Watched on\nHeat,4,Netflix\n", {"Heat": 4}),
        ("Title,US Release Date,Rating\nAladdin,24 May 2019,2\n", {"Aladdin (2019)": "kept"}),
        ("Title,Rating (out of 4)\nHeat,2\n", {"Heat": 2.5}),
        ('Title,Rating,Review\nFargo,3,"a 5" nail"\n# Alive,2,\nHeat,4,\n', {"# Alive": "kept", "Heat": 4}),
        ("imdbID,Title,Year,Rating,a,b,c,d,e,f,g,h,i\ntt0113277,Heat,1995,4.5,,,,,,,,,\n", {"Heat": 4.5}),
        ('[{"title": "Heat", "year": 1995, "rating": 4}]', {"Heat": 4}),
    ],
)
def test_type_status_and_year_columns_determine_the_result(r, write, text, expected):
    assert import_profile(r, write(text)) == expected


@pytest.mark.parametrize(
    ("text", "field", "message", "answer", "expected"),
    [
        ("Title,Score,Stars\nHeat,8.3,1\n", "rating_column", "'Score' or 'Stars'", "stars", {"Heat": 1}),
        ("Title,Rating,Kim's rating\nHeat,3,1\n", "rating_column", "'Rating' or", 3, {"Heat": 1}),
        ("Heat,8,4\nFargo,7,2\n", "rating_column", "column 2 or column 3", 3, {"Heat": 4, "Fargo": 2}),
        ("Score,Film Name,Mini Review\n9,Heat,\n", "out_of", "no rating is above 10", 10, {"Heat": 4.5}),
        ("Title,Rating\nHeat,9/10\nFargo,4\n", "out_of", "out of 10", 10, {"Heat": 4.5, "Fargo": 2}),
    ],
)
def test_ambiguity_raises_until_its_option_is_given(r, write, text, field, message, answer, expected):
    with pytest.raises(OptionRequiredError, match=message) as raised:
        r.read_history(write(text))
    assert raised.value.field == field
    assert import_profile(r, r.read_history(write(text), **{field: answer})) == expected


def test_table_of_books_is_rejected():
    with pytest.raises(FormatError, match="these are books"):
        Recommendare.read_history(CASES / "goodreads.csv")


def test_used_and_unused_columns_are_reported():
    assert Recommendare.read_history(CASES / "two-rating-columns.csv").columns == (
        "Columns: title = 'Title', rating = 'My Stars'. Not used: 'Score'.",
    )


def test_list_order_is_independent_of_rating_order(r, write):
    write(f"{LETTERBOXD_HEADER},Rating\n2024-01-01,Heat,1995,a,4\n", "export/ratings.csv")
    description = "A line; with, separators\n" * 8_000
    write(
        f'Letterboxd list export v7\nDate,Name,Tags,URL,Description\n2024-01-01,Ranked,,x,"{description}"\n\n'
        "Position,Name,Year,URL,Description\n1,Fargo,1996,b,\n2,Anora,2024,c,\n3,Heat,1995,a,\n",
        "export/lists/ranked.csv",
    )
    user = r.import_history({}, "export").user
    assert r.lists(user) == {"Ranked": [5, 3]}
    added = r.add_movie({"title": "Anora", "year": 2024})
    assert r.lists(user) == {"Ranked": [5, added, 3]}


def test_unreadable_optional_part_is_reported_and_skipped(r, write):
    ratings = write(f"{LETTERBOXD_HEADER},Rating\n2024-01-01,Heat,1995,a,4\n", "export/ratings.csv")
    write(f'{LETTERBOXD_HEADER}\n2024-01-01,"Fargo,1996,b\n', "export/watchlist.csv")
    write("Letterboxd list export v7\n\0", "export/lists/broken.csv")
    history = r.read_history("export")
    assert [note.split()[0] for note in history.notes] == ["watchlist.csv", "lists/broken.csv"]
    assert import_profile(r, history) == {"Heat": 4}
    ratings.write_text(ratings.read_text() + "2024-01-01,Far")
    with pytest.raises(FormatError, match=r"ratings.csv, line 3: .* ends in the middle"):
        r.read_history("export")


def test_trakt_directories_pages_and_list_names_are_read(r, write):
    rated_at = "2024-03-25T20:00:00.000Z"
    episode = {
        "type": "episode",
        "rating": 1,
        "show": {"title": "Fargo", "ids": {"imdb": "tt0113277", "trakt": 2}},
    }
    files = {
        "ratings/ratings-movies-1": [create_trakt_item("Heat", 1995, rating=4, rated_at=rated_at)],
        "ratings/ratings-movies-2": [create_trakt_item("Casino", 1995, rating=10, rated_at=rated_at)],
        "ratings/ratings-episodes": [episode],
        "ratings/ratings-shows": [],
        "watched/watched-movies": [{"plays": 2, "movie": create_trakt_item("Seven", 1995)["movie"]}],
        "watched/playback": [create_trakt_item("Dune", 1984)],
        "lists/lists": [{"name": "Best of 1995", "ids": {"trakt": 42}}],
        "lists/list-42-best-of-1995": [
            create_trakt_item("Heat", 1995, rank=2),
            create_trakt_item("Jumanji", 1995, rank=1),
        ],
    }
    for name, items in files.items():
        write(json.dumps(items), f"export/{name}.json")
    write("\0 would be reported if it were opened", "export/user-profile.json")
    history = r.read_history("export")
    assert (history.notes, import_profile(r, history)) == ((), {"Heat": 2, "Casino": 5, "Seven": "seen"})
    assert r.lists(r.import_history({}, history).user) == {"Best of 1995": [2, 3]}


def test_netflix_episodes_are_skipped_but_movies_with_a_colon_match(r, write):
    titles = [
        *(
            "Mission: Impossible",
            "Friday the 13th: Part VI: Jason Lives",
            "Glass Onion: A Knives Out Mystery",
        ),
        *("Iron Man: Episode 2", "Fargo: Staffel 1: Heat", "1899: The Key", "1899: The Ship", "1899: Seven"),
    ]
    path = write("Title,Date\n" + "".join(f'"{title}","03.04.24"\n' for title in titles))
    assert import_profile(r, path) == {
        "Mission: Impossible": "seen",
        "Friday the 13th Part VI: Jason Lives": "seen",
        "Glass Onion: A Knives Out Mystery": "kept",
    }
    assert r.read_history(write("Title,Date\nHeat,2024-01-01\n", "noir.csv")).rows[0].lists == ("noir",)


def test_netflix_titles_that_share_a_prefix_with_a_movie_are_kept(r, write):
    rows = "".join(f"Mission: {name},2024-01-01\n" for name in ("Impossible", "Two", "Three"))
    expected = {"Mission: Impossible": "seen", "Mission: Two": "kept", "Mission: Three": "kept"}
    assert import_profile(r, write(f"Title,Date\n{rows}", "NetflixViewingHistory.csv")) == expected
    watchlist = write("Title,Date\nHeat,2024-01-01\n", "netflix watchlist.csv")
    assert import_profile(r, watchlist) == {"Heat": "watchlist"}


def test_netflix_full_export_gives_the_viewings_of_one_profile(r, write):
    rows = ["Sam,01:50:00,Heat,", "Sam,00:00:20,Fargo,", "Sam,00:11:00,Seven,TRAILER", "Kim,02:00:00,Casino,"]
    text = "Start Time,Profile Name,Duration,Title,Supplemental Video Type\n"
    write(
        text + "".join(f"2024-03-25 20:00:00,{row}\n" for row in rows),
        "all/CONTENT_INTERACTION/ViewingActivity.csv",
    )
    for private in ("CONTENT_INTERACTION/Ratings", "PAYMENT_AND_BILLING/BillingHistory"):
        write("\0 would be reported if it were opened", f"all/{private}.csv")
    with pytest.raises(OptionRequiredError) as raised:
        r.read_history("all")
    assert (raised.value.field, raised.value.choices) == ("profile", ("Sam", "Kim"))
    history = r.read_history("all", profile="sam")
    assert (history.notes, import_profile(r, history)) == ((), {"Heat": "seen"})


def test_blank_tmdb_rating_is_not_a_viewing(r, write):
    text = (CASES / "tmdb-low-ratings.csv").read_text().replace(",5.0,", ",,").replace(",3.0,", ",,")
    assert import_profile(r, write(text, "watchlist.csv")) == {"Toy Story": "watchlist", "Heat": "watchlist"}
    assert import_profile(r, write(text, "favourites.csv")) == {}


def test_remake_with_another_tmdb_id_does_not_match_the_original(r, write):
    text = "media_id,source,media_type,title,score,status\n438631,tmdb,movie,Dune,8,Completed\n"
    assert import_profile(r, write(text + "862,manual,movie,Heat,0,Completed\n")) == {
        "Dune": "kept",
        "Heat": 0.5,
    }


def test_manual_example_source_is_recognised():
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(HistorySource.*?)```", manual, re.DOTALL)[1]
    Path("example.csv").write_text("Example Id,Film,Released,Points,Rated On\n7,Heat,1995,4,2024-01-31\n")
    # A new process, because the reader indexes `SOURCES` when it is imported.
    script = f"""
from recommendare.io.histories import sources
sources.SOURCES += (sources.{example},)
from recommendare import Recommendare
history = Recommendare().read_history("example.csv")
print(history.source, *[(row.title, row.year, row.rating / row.out_of) for row in history.rows])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "Example ('Heat', 1995, 0.2)\n", result.stderr
