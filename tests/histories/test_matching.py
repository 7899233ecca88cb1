from recommendare import Movie
from recommendare.data import MovieData, build_dataset, match_history
from recommendare.results.histories import History, HistoryRow, MatchDecision
from tests.support.libraries import create_rating_table

# Each row with the id of its match, or else the ids of its candidates.
CASES = [
    (HistoryRow("Nothing alike", 1900, imdb_id=113277), 1),
    (HistoryRow(tmdb_id=949), 1),
    (HistoryRow("HEAT", 1996), 1),
    (HistoryRow("Heat"), 1),
    (HistoryRow("Heat", 1986), []),
    (HistoryRow("Heat", 1997), [1]),
    (HistoryRow("Heat", 1995, imdb_id=5), [1]),
    (HistoryRow("Heat", 1996, imdb_id=5), []),
    (HistoryRow("Heat", 1995, not_a_film="TV Episode"), []),
    (HistoryRow("Cape Fear", 1991), 3),
    (HistoryRow("Cape Fear"), [2, 3]),
    (HistoryRow("Emma", 1996), [9, 10]),
    (HistoryRow("Amélie", 2001), 4),
    (HistoryRow("Fabuleux Destin d’Amelie Poulain, Le", 2001), 4),
    (HistoryRow("Star Wars", 1977), 5),
    (HistoryRow("Toy Story II", 1999), 6),
    (HistoryRow("Toy Story 3", 1999), []),
    (HistoryRow("Toy Story", 1999), []),
    (HistoryRow("Aliens", 1979), [7]),
    (HistoryRow("Legacy", 2010), []),
    (HistoryRow("The Transporter Refueled", 2015), 12),
    (HistoryRow("Kill Bill Volume One", 2003), 13),
    (HistoryRow("Kill Bill: Vol. 2", 2004), []),
    (HistoryRow("Ready Player One", 2018), 14),
    (HistoryRow("Age of Tomorrow", 2014), []),
    (HistoryRow("Edge of Tomorow", 2015), [15]),
    (HistoryRow("Age Out", 2018), []),
    (HistoryRow("Creed II", 2018), []),
    # One id matches, while the other id or the title conflicts.
    (HistoryRow("A Made-up Series", 1998, imdb_id=9900001, tmdb_id=949), []),
    (HistoryRow("A Made-up Series", 1998, tmdb_id=949), []),
    (HistoryRow("Amelie", 2001, imdb_id=211915, tmdb_id=949), 4),
    (HistoryRow("Vrućina", 1995, imdb_id=113277, tmdb_id=7), [1]),
    (HistoryRow("Vrućina", 1995, imdb_id=113277, tmdb_id=949), 1),
    (HistoryRow("Heat", 1995, imdb_id=5, tmdb_id=949), 1),
    (HistoryRow("Alien", 1979, imdb_id=113277), [7, 1]),
]


def test_rows_get_the_expected_match_or_candidates(r):
    results = r.preview_import(History("", tuple(row for row, _ in CASES))).rows
    outcomes = [
        (result.row, result.movie.id if result.movie else [movie.id for movie in result.candidates])
        for result in results
    ]
    assert outcomes == CASES


def test_added_movie_is_matched_by_title_and_by_imdb_id(r):
    movie_id = r.add_movie({"title": "Parasite", "year": 2019, "imdb_id": 6751668})
    rows = (HistoryRow("Parasite", 2019), HistoryRow(imdb_id=6751668))
    assert [row.movie.id for row in r.preview_import(History("", rows)).rows] == [movie_id, movie_id]


def test_larger_catalogue_is_suggested_only_if_many_movies_are_missing(r):
    def get_suggestion(present_count, missing_count):
        rows = (HistoryRow("Heat"),) * present_count + (HistoryRow("Parasite"),) * missing_count
        return r.preview_import(History("", rows)).larger_catalogue

    assert [get_suggestion(5, 5), get_suggestion(50, 5), get_suggestion(1, 1)] == ["ml-32m", None, None]


def test_row_with_all_candidates_rejected_is_matched_once():
    data = MovieData(build_dataset("test", create_rating_table([(1, 1, 3)]), [Movie(1)]))
    checked_labels = []

    def is_same_dataset(label):
        checked_labels.append(label)
        return True

    history = History("", (HistoryRow(movie_id="1", data_set="test"),))
    [row] = match_history(data, history, lambda row: MatchDecision(), is_same_dataset, {0: None}).rows
    assert (row.status, row.rejected_ids, row.replaced_id) == ("not_in_catalogue", (1,), 1)
    assert checked_labels == ["test"]
