"""Record linkage between the rows of an imported history and the catalogue.

A wrong match is worse than none, so an uncertain row gets candidates for the user to choose from.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from recommendare.data.movie_data import MovieData
from recommendare.data.search import rank_unique_movies
from recommendare.data.titles import (
    extract_numbers,
    is_abridged,
    is_plausible_variant,
    is_respelling,
    list_full_titles,
    list_partial_titles,
    normalize_title,
    parse_title,
    remove_spaces,
)
from recommendare.errors import InputError
from recommendare.progress import Progress, ignore_progress
from recommendare.records import Id, Movie
from recommendare.results.histories import (
    History,
    HistoryRow,
    ImportPreview,
    ImportRow,
    MatchChoices,
    MatchDecision,
)
from recommendare.text import split_words

_MAX_CANDIDATES = 9
_RECENT_YEARS = 10
# Similarity scores out of 100: to accept a respelling, to offer a candidate, and to examine a title at all.
_MIN_RESPELLING_SCORE, _MIN_CANDIDATE_SCORE, _MIN_SIMILARITY_SCORE = 90, 85, 60
# The largest catalogue is suggested when at least this share and this number of movies are missing.
_LARGEST_CATALOGUE, _LARGEST_MOVIE_COUNT = "ml-32m", 87_585
_MIN_MISSING_SHARE, _MIN_MISSING_COUNT = 0.15, 3
_PROGRESS_INTERVAL_ROWS = 200


class Match(NamedTuple):
    """The index of the matched movie, or else the indices of the candidates."""

    movie_index: int | None = None
    candidates: tuple[int, ...] = ()

    @property
    def all_indices(self) -> tuple[int, ...]:
        return self.candidates if self.movie_index is None else (self.movie_index,)


class _Lookup(NamedTuple):
    """The result of one title lookup. A single result is accepted only if `is_reliable`."""

    movies: list[int]
    is_reliable: bool


class MovieMatcher:
    """Matches single rows: by library id, then by IMDb or TMDB id, then by title and year.

    Args:
        data: The library. The matcher must not be used after it changes.
        is_same_dataset: Whether a row's `data_set` gives untitled movies the same ids as `data`.
    """

    def __init__(self, data: MovieData, is_same_dataset: Callable[[str], bool] = lambda label: False) -> None:
        self._data, self._catalogue, self._index = data, data.films, data.title_index
        self._is_same_dataset = is_same_dataset
        self._latest_year = int(data.films.years.max(initial=0))

    def match_row(self, row: HistoryRow) -> Match:
        if (movie := self._find_by_library_id(row)) is not None:
            return Match(movie)
        id_matches = self._find_by_external_ids(row)
        for movie in id_matches:
            if not _is_id_contradicted(row, self._catalogue[movie]):
                return Match(movie) if row.not_a_film else self._verify_id_match(row, movie)
        if row.not_a_film:
            return Match()
        match = self._match_title(row)
        if match.movie_index is not None:
            return match
        # A contradicted id is still a candidate if the year agrees.
        uncertain = [m for m in id_matches if row.year and not _has_other_year(row, self._catalogue[m])]
        return _create_candidate_match([*uncertain, *match.candidates])

    def _find_by_library_id(self, row: HistoryRow) -> int | None:
        if not row.movie_id or (index := self._catalogue.find_index(row.movie_id)) is None:
            return None
        movie = self._catalogue[index]
        has_same_ids = bool(row.title) or self._is_same_dataset(row.data_set)
        is_equal = (movie.title, movie.year) == (row.title, row.year) and not _has_other_id(row, movie)
        return index if has_same_ids and is_equal else None

    def _find_by_external_ids(self, row: HistoryRow) -> list[int]:
        """Return the movie with the row's IMDb id, then the only movie with its TMDB id."""
        movies = []
        if row.imdb_id and (found := self._get_id_index("imdb").get(row.imdb_id)):
            movies.append(self._rank_unique(found)[0])
        if row.tmdb_id and len(tmdb_matches := self._get_id_index("tmdb").get(row.tmdb_id, [])) == 1:
            movies.append(tmdb_matches[0])
        return movies

    def _get_id_index(self, site: Literal["imdb", "tmdb"]) -> dict[int | None, list[int]]:
        def build_index() -> dict[int | None, list[int]]:
            base, movies_by_id = self._data.dataset.movies, defaultdict(list)
            for index, id in enumerate((base.imdb_ids if site == "imdb" else base.tmdb_ids).tolist()):
                movies_by_id[id].append(index)
            for index, movie in self._catalogue.overlay.items():
                if movie:
                    movies_by_id[movie.imdb_id if site == "imdb" else movie.tmdb_id].append(index)
            return movies_by_id

        return self._data.get_or_compute(("movies by external id", site), build_index)

    def _verify_id_match(self, row: HistoryRow, movie: int) -> Match:
        """An id match is uncertain if the row's title and year are exactly those of another movie."""
        if not row.title or _has_same_title(row, self._catalogue[movie]):
            return Match(movie)
        others = self._find_full([normalize_title(row.title)])
        others = self._rank_unique(self._filter_by_year(others, row.year) if row.year else others)
        return Match(None, (*others, movie)[:_MAX_CANDIDATES]) if others else Match(movie)

    def _match_title(self, row: HistoryRow) -> Match:
        if not (titles := _list_row_titles(row)):
            return Match()
        if row.series:
            movies = self._rank_unique(self._find_full([normalize_title(row.title)]))
            exact = [m for m in movies if self._has_exact_title(m, [row.title], include_alternatives=True)]
            return Match(exact[0]) if len(exact) == 1 else _create_candidate_match(exact)
        candidates: list[int] = []
        for lookup in self._iter_lookups(titles, row.year):
            movies = self._rank_unique(lookup.movies)
            if conflicting := [m for m in movies if _has_other_id(row, self._catalogue[m])]:
                # Sites occasionally merge ids, so an exact title and year remain a candidate.
                same_year = self._filter_by_year(conflicting, row.year) if row.year else []
                candidates += [m for m in same_year if self._has_exact_title(m, titles)]
                movies = [m for m in movies if m not in conflicting]
            if lookup.is_reliable and not candidates:
                best = [m for m in movies if len(movies) == 1 or self._has_exact_title(m, titles)]
                if len(best) == 1:
                    return Match(best[0])
            candidates += movies
        return _create_candidate_match(candidates)

    def _iter_lookups(self, titles: list[str], year: int | None) -> Iterator[_Lookup]:
        """Yield lookups from the strictest to the loosest."""
        queries = list(dict.fromkeys(map(normalize_title, titles)))
        exact = self._find_full(queries)
        if year is None:
            yield _Lookup(exact, True)
            yield _Lookup(self._find_partial(queries), False)
            return
        query, word_count = queries[0], len(queries[0].split())
        yield _Lookup(self._filter_by_year(exact, year), True)
        # Catalogues omit the year of unreleased movies.
        undated = [m for m in exact if not self._catalogue.years[m]]
        if adjacent := self._filter_by_year(exact, year, 1):
            is_reliable = word_count > 1 or any(
                self._has_exact_title(m, titles, include_alternatives=True) for m in adjacent
            )
            yield _Lookup(adjacent + undated, is_reliable)

        # `longer` have the row's title as a part of theirs; `shorter` have a part of it as their title.
        parts = [normalize_title(part) for title in titles for part in list_partial_titles(title)]
        # A bare number is part of every sequel's title: +1 is not Mockingjay - Part 1.
        longer = [] if query.isdecimal() and len(query) < 3 else self._find_partial(queries)
        shorter = self._find_full(parts)
        # A single word is not specific enough if it is the full title of other movies.
        yield _Lookup(self._filter_by_year(longer, year), word_count > 1 or not exact)
        yield _Lookup(self._filter_by_year(shorter, year), True)
        same_title = {m for m in exact if word_count > 1 or self._has_exact_title(m, titles)}
        yield _Lookup(undated, same_title == set(undated) and year > self._latest_year - _RECENT_YEARS)
        # Two years can pass between a festival premiere and the release.
        is_unique = len(set(self._filter_by_year(exact, year, 10))) == 1
        yield _Lookup(self._filter_by_year(exact, year, 2), is_unique and word_count > 1)

        yield from self._iter_fuzzy_lookups(queries, year)

        adjacent = self._filter_by_year(longer, year, 1)
        if word_count <= 1:
            # A single word must start the title: The Final is not Saw VII: The Final Chapter.
            adjacent = [m for m in adjacent if normalize_title(self._catalogue[m].title).startswith(query)]
        yield _Lookup(adjacent, word_count > 2)
        # A numbered sequel with a different subtitle: Poison Ivy 2: Lily.
        numbers = extract_numbers(query)
        sequels = [part for part in parts if numbers and " " in part and extract_numbers(part) == numbers]
        yield _Lookup(self._filter_by_year(self._find_partial(sequels), year), False)
        yield _Lookup(self._filter_by_year(shorter, year, 1) + self._filter_by_year(exact, year, 3), False)

    def _iter_fuzzy_lookups(self, queries: list[str], year: int) -> Iterator[_Lookup]:
        likely, possible = [], []
        for query in queries:
            for title, score, movie in self._index.find_similar_titles(query, year, _MIN_SIMILARITY_SCORE):
                if (score >= _MIN_RESPELLING_SCORE and is_respelling(query, title)) or is_abridged(
                    query, title
                ):
                    likely.append(movie)
                elif score >= _MIN_CANDIDATE_SCORE and is_plausible_variant(
                    query, title, self._index.has_word
                ):
                    possible.append(movie)
        yield _Lookup(self._filter_by_year(likely, year), True)
        yield _Lookup(likely + possible, False)

    def _find_full(self, normalized_titles: list[str]) -> list[int]:
        return self._index.find_by_normalized_titles(normalized_titles, is_full=True)

    def _find_partial(self, normalized_titles: list[str]) -> list[int]:
        return self._index.find_by_normalized_titles(normalized_titles, is_full=False)

    def _filter_by_year(self, movies: list[int], year: int, tolerance: int = 0) -> list[int]:
        return [movie for movie in movies if abs(int(self._catalogue.years[movie]) - year) <= tolerance]

    def _rank_unique(self, movies: list[int]) -> list[int]:
        return movies if len(movies) < 2 else rank_unique_movies(self._data, np.unique(movies))

    def _has_exact_title(self, index: int, titles: list[str], *, include_alternatives: bool = False) -> bool:
        """Compare word for word, including articles."""
        movie = self._catalogue[index]
        names = (movie.title, *movie.other_titles) if include_alternatives else (movie.title,)
        return any(split_words(name) == split_words(title) for name in names for title in titles)


def is_same_movie(row: HistoryRow, movie: Movie) -> bool:
    """Return whether a row refers to a movie, judged without the rest of the catalogue."""
    if (row.imdb_id and row.imdb_id == movie.imdb_id) or (row.tmdb_id and row.tmdb_id == movie.tmdb_id):
        return not _is_id_contradicted(row, movie)
    is_uncertain = row.uri or _has_other_id(row, movie) or _has_other_year(row, movie)
    return not is_uncertain and _has_same_title(row, movie)


def _create_candidate_match(candidates: list[int]) -> Match:
    return Match(None, tuple(dict.fromkeys(candidates))[:_MAX_CANDIDATES])


def _list_row_titles(row: HistoryRow) -> list[str]:
    title, _, alternatives = parse_title(row.title)
    return [name for name in dict.fromkeys([row.title, title, *row.other_titles, *alternatives]) if name]


def _has_same_title(row: HistoryRow, movie: Movie) -> bool:
    if row.title and row.title == movie.title:
        return True
    keys = {
        remove_spaces(normalize_title(name)) for name in list_full_titles(movie.title, movie.other_titles)
    }
    return any(remove_spaces(normalize_title(title)) in keys for title in _list_row_titles(row))


def _has_other_id(row: HistoryRow, movie: Movie) -> bool:
    """Compare the IMDb ids or, if either lacks one, the TMDB ids."""
    if row.imdb_id and movie.imdb_id:
        return row.imdb_id != movie.imdb_id
    return bool(row.tmdb_id and movie.tmdb_id and row.tmdb_id != movie.tmdb_id)


def _has_other_year(row: HistoryRow, movie: Movie) -> bool:
    return bool(row.year and movie.year and abs(row.year - movie.year) > 1)


def _is_id_contradicted(row: HistoryRow, movie: Movie) -> bool:
    """Check a movie that shares an id with the row. A different title alone may be a translation."""
    id_pairs = ((row.imdb_id, movie.imdb_id), (row.tmdb_id, movie.tmdb_id))
    has_conflicting_id = any(row_id and movie_id and row_id != movie_id for row_id, movie_id in id_pairs)
    # An IMDb id is unique. A TMDB id is shared with a TV series, and is reused after a deletion.
    is_weak_id = bool(row.not_a_film) or not (row.imdb_id and row.imdb_id == movie.imdb_id)
    if not (has_conflicting_id or (is_weak_id and _has_other_year(row, movie))):
        return False
    return not _has_same_title(row, movie) if _list_row_titles(row) else has_conflicting_id and is_weak_id


@dataclass
class _RowState:
    """A row's match, combined with the user's decisions.

    Attributes:
        is_chosen: Whether the user chose the movie, now or in an earlier import.
        rejected: The movies that the row is known not to be.
        replaced: The movie that the row would be without the current choice.
    """

    row: HistoryRow
    match: Match
    is_chosen: bool
    rejected: set[int]
    replaced: int | None = None


def match_history(
    data: MovieData,
    history: History,
    get_decision: Callable[[HistoryRow], MatchDecision],
    is_same_dataset: Callable[[str], bool],
    choices: MatchChoices,
    progress: Progress = ignore_progress,
) -> ImportPreview:
    """Match every row of a history against the catalogue.

    Args:
        data: The library.
        history: Its `rows` and then its `extras` are matched.
        get_decision: Returns what the user decided about a row in an earlier import.
        is_same_dataset: See `MovieMatcher`.
        choices: The user's current choices, which override earlier decisions.
        progress: The progress callback.

    Raises:
        InputError: A key of `choices` is not a row index.
        NotFoundError: A chosen movie id is unknown.
    """
    rows = history.rows + history.extras
    if invalid_indices := set(choices) - set(range(len(rows))):
        raise InputError(f"There is no row {invalid_indices.pop()!r} to choose a film for.", "choices")
    matcher, states = MovieMatcher(data, is_same_dataset), []
    for index, row in enumerate(rows):
        if index % _PROGRESS_INTERVAL_ROWS == 0:
            progress("Matching", index, len(rows))
        if index in choices:
            states.append(_apply_choice(data, matcher, row, get_decision(row), choices[index]))
        else:
            states.append(_apply_decision(data, matcher, row, get_decision(row)))
    _reject_movies_of_other_rows(data, states, history.has_distinct_movies)
    # A title prefix that is shared with a matched movie denotes a film series, not a TV series.
    film_series = {state.row.series for state in states if state.match.movie_index is not None}
    import_rows = [_create_import_row(data, state, film_series) for state in states]
    return ImportPreview(history, _annotate_overridden(import_rows), _suggest_catalogue(data, import_rows))


def _find_decided_indices(data: MovieData, decision: MatchDecision) -> tuple[int | None, set[int]]:
    """Return the chosen and the rejected movies that are still in the catalogue."""
    chosen = None if decision.movie_id is None else data.films.find_index(decision.movie_id)
    return chosen, {index for id in decision.rejected_ids if (index := data.films.find_index(id)) is not None}


def _apply_decision(
    data: MovieData, matcher: MovieMatcher, row: HistoryRow, decision: MatchDecision
) -> _RowState:
    chosen, rejected = _find_decided_indices(data, decision)
    if chosen is None:
        return _RowState(row, matcher.match_row(row), False, rejected)
    return _RowState(row, Match(chosen), True, rejected - {chosen})


def _apply_choice(
    data: MovieData, matcher: MovieMatcher, row: HistoryRow, decision: MatchDecision, choice: Id | None
) -> _RowState:
    replaced, rejected = _find_decided_indices(data, decision)
    match = matcher.match_row(row)
    if replaced is None and not row.uri:
        replaced = match.movie_index
    if choice is None:
        return _RowState(row, match, False, rejected.union(match.all_indices), replaced)
    chosen = data.films.get_index(choice)
    return _RowState(row, Match(chosen), True, rejected - {chosen}, replaced)


def _reject_movies_of_other_rows(data: MovieData, states: list[_RowState], has_distinct_movies: bool) -> None:
    """Among rows known to be distinct movies, a movie that is certain for one is rejected for the rest."""
    taken, uncertain_states = set(), []
    for state in states:
        row, movie = state.row, state.match.movie_index
        if not (row.uri or (has_distinct_movies and not row.problem)):
            continue
        if movie is not None and (
            state.is_chosen or (not row.uri and _is_exact_match(row, data.films[movie]))
        ):
            taken.add(movie)
        else:
            uncertain_states.append(state)
    for state in uncertain_states:
        state.rejected.update(taken.intersection(state.match.all_indices))


def _is_exact_match(row: HistoryRow, movie: Movie) -> bool:
    return row.year == movie.year and _has_same_title(row, movie)


def _create_import_row(data: MovieData, state: _RowState, film_series: set[str]) -> ImportRow:
    row, match, ids = state.row, state.match, data.films.ids
    if row.series and row.series in film_series:
        row = replace(row, series="")
    if match.movie_index is None or match.movie_index in state.rejected or (row.uri and not state.is_chosen):
        match = Match(None, tuple(movie for movie in match.all_indices if movie not in state.rejected))
    return replace(
        _classify_row(data, row, match),
        rejected_ids=tuple(ids[movie] for movie in sorted(state.rejected)),
        replaced_id=None if state.replaced is None else ids[state.replaced],
    )


def _classify_row(data: MovieData, row: HistoryRow, match: Match) -> ImportRow:
    rating = row.convert_rating(data.scale)
    if row.problem:
        return ImportRow(row, rating, "skipped", note=row.problem)
    if rating == 0 and data.scale.lowest > 0:
        return ImportRow(row, rating, "skipped", note="this library has no rating of 0")
    if match.movie_index is not None:
        return ImportRow(row, rating, "matched", data.films[match.movie_index])
    if row.not_a_film:
        return ImportRow(row, rating, "skipped", note=f"not a film: {row.not_a_film}")
    if row.series and not match.candidates:
        return ImportRow(row, rating, "skipped", note="not a film: episode")
    candidates = tuple(data.films[movie] for movie in match.candidates)
    return ImportRow(row, rating, "ambiguous" if candidates else "not_in_catalogue", candidates=candidates)


def _annotate_overridden(rows: list[ImportRow]) -> tuple[ImportRow, ...]:
    """Add a note to each row whose rating is overridden by a later one of the same movie."""

    def is_rated(row: ImportRow) -> bool:
        return row.movie is not None and row.rating is not None

    latest = {row.movie: row.rating for row in sorted(filter(is_rated, rows), key=lambda row: row.row.time)}
    return tuple(
        replace(row, note="a later rating wins") if is_rated(row) and row.rating != latest[row.movie] else row
        for row in rows
    )


def _suggest_catalogue(data: MovieData, rows: list[ImportRow]) -> str | None:
    missing_count = sum(row.status == "not_in_catalogue" and bool(row.row.title) for row in rows)
    movie_count = sum(row.status != "skipped" for row in rows)
    is_much_missing = missing_count >= max(_MIN_MISSING_COUNT, _MIN_MISSING_SHARE * movie_count)
    return _LARGEST_CATALOGUE if is_much_missing and len(data.films) < _LARGEST_MOVIE_COUNT else None
