"""Finding movies and users from typed text."""

import re
from collections.abc import Callable

import numpy as np

from recommendare.data.movie_data import MovieData
from recommendare.data.tables import RecordTable
from recommendare.data.title_index import FULL_TITLE_PREFIX
from recommendare.data.titles import ARTICLES, convert_number_words, tokenize_title
from recommendare.errors import AmbiguousError, NotFoundError
from recommendare.records import Movie, User
from recommendare.text import split_words
from recommendare.top_k import select_top_k

_TITLE_WITH_YEAR = re.compile(r"(.*\S)\s*\((\d{4})\)\s*")
_EXACT_SCORE, _PREFIX_SCORE, _TYPO_SCORE = 1.0, 0.85, 0.6
# The score of a tenfold number of ratings: among equal matches, users usually mean the popular movie.
_POPULARITY_WEIGHT = 0.4
_MAX_QUERY_TOKENS = 12
_MAX_LISTED_CHOICES = 12


def build_search_index(data: MovieData) -> None:
    """Build and cache what `search_movies` needs, so that the first search is fast."""
    data.title_index.prepare_search()


def search_movies(data: MovieData, query: str, mask: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the best title matches, tolerating typos, accents and articles.

    Args:
        data: The library.
        query: Part of a title, or an id. If it is blank, the most rated movies are returned.
        mask: The movies to consider, shape (movies,).
        count: The maximum number of results.
    """
    scores = _POPULARITY_WEIGHT * np.log10(1 + data.ratings.totals.movie_counts)
    if tokens := tokenize_title(query)[:_MAX_QUERY_TOKENS]:
        keywords = [token for token in tokens if token not in ARTICLES] or tokens
        keyword_scores = np.array([_score_term(data, [keyword]) for keyword in keywords])
        title_scores = _score_term(data, tokens, FULL_TITLE_PREFIX)
        if (movie_with_id := data.films.find_index(query.strip())) is not None:
            title_scores[movie_with_id] = _EXACT_SCORE
        match_counts = np.where(title_scores > 0, len(keywords), (keyword_scores > 0).sum(axis=0)) * mask
        # If no title has every keyword, accept those with the most, provided that is at least half.
        mask = match_counts >= max(match_counts.max(), len(keywords) / 2)
        relevance = np.maximum(keyword_scores.mean(axis=0), title_scores)
        scores += 4 * relevance + title_scores + (title_scores == _EXACT_SCORE) / 2
    elif query.strip():
        return np.zeros(0, np.intp)
    movies = np.flatnonzero(mask)
    return movies[select_top_k(scores[movies], count)]


def _score_term(data: MovieData, tokens: list[str], prefix: str = "") -> np.ndarray:
    """Return each movie's best match score for the concatenated tokens, shape (movies,)."""
    index, term = data.title_index, prefix + "".join(tokens)
    scores = np.zeros(len(data.films))
    # The assignments go from the lowest score to the highest.
    if len(term) >= 4 and not term.isdigit():
        for movies in index.find_by_similar_token(term, max_distance=2 if len(term) >= 8 else 1):
            scores[movies] = _TYPO_SCORE
    scores[index.find_by_token(term, is_prefix=True)] = _PREFIX_SCORE
    # A number word matches only the complete number: `one` is not a prefix of 1917.
    scores[index.find_by_token(prefix + "".join(convert_number_words(tokens)))] = _PREFIX_SCORE
    scores[index.find_by_token(term)] = _EXACT_SCORE
    return scores


def find_movies_by_title(data: MovieData, text: str) -> list[int]:
    """Return the movies with exactly this title, which may end in `(year)`. Of duplicates, the most rated."""
    title, year = match.groups() if (match := _TITLE_WITH_YEAR.fullmatch(text)) else (text, None)
    if not (tokens := tokenize_title(title)):
        return []
    catalogue, movies = data.films, data.title_index.find_by_token(FULL_TITLE_PREFIX + "".join(tokens))
    if year:
        movies = movies[catalogue.years[movies] == int(year)]
    indices = rank_unique_movies(data, movies)
    if title.isdecimal():
        # A bare number is usually an id: 7 is not Seven, and 812 is not 8 1/2.
        indices = [i for i in indices if title in (catalogue[i].title, *catalogue[i].other_titles)]
    # A match of the primary title, including its article, takes precedence over the others.
    return [i for i in indices if split_words(catalogue[i].title) == split_words(title)] or indices


def rank_unique_movies(data: MovieData, movies: np.ndarray) -> list[int]:
    """Order movie indices by descending rating count, keeping only the first of any duplicates."""
    movies = movies[np.argsort(-data.ratings.totals.movie_counts[movies], kind="stable")]
    return movies[data.films.find_unique_positions(movies)].tolist()


def search_users(data: MovieData, query: str, count: int) -> list[int]:
    """Return the users whose id, name or occupation has a word starting with each word of `query`.

    An exact id comes first, then the users in the overlay, then those of the data set.
    """
    users, prefixes = data.users, [f" {word}" for word in split_words(query)]
    base_matches = np.arange(users.ids.base_count)
    for prefix in prefixes:
        texts = data.get_or_compute("user search texts", lambda: _build_user_texts(data), base_only=True)
        remaining = texts if len(base_matches) == len(texts) else texts[base_matches]
        base_matches = base_matches[np.strings.find(remaining, prefix) >= 0]
    matches = [] if (user_with_id := users.find_index(query.strip())) is None else [user_with_id]
    for index, user in sorted(users.overlay.items()):
        if user and all(prefix in _join_words(user.id, user.name, user.occupation) for prefix in prefixes):
            matches.append(index)
    matches += [i for i in base_matches[: count + len(users.overlay)].tolist() if i not in users.overlay]
    return list(dict.fromkeys(matches))[:count]


def _join_words(*fields: object) -> str:
    """Return the normalized words of the fields, each preceded by a space."""
    return " " + " ".join(split_words(" ".join(map(str, fields))))


def _build_user_texts(data: MovieData) -> np.ndarray:
    users, dtype = data.dataset.users, np.dtypes.StringDType()
    # The occupation code -1 selects the final, empty entry.
    occupations = np.array([*map(_join_words, data.dataset.metadata.occupations), ""], dtype)
    ids_and_names = [
        f" {id}" if isinstance(id, int) and id >= 0 and not name else _join_words(id, name)
        for id, name in zip(users.ids.tolist(), users.names.tolist(), strict=True)
    ]
    return np.array(ids_and_names, dtype) + occupations[users.occupations]


def find_users_by_name(data: MovieData, name: str) -> list[int]:
    """Return the users with exactly this name, ignoring case and accents."""
    users, key = data.users, split_words(name) or name.strip()
    base_names = data.get_or_compute(
        "user names", lambda: {i: text for i, text in enumerate(users.names.tolist()) if text}, base_only=True
    )
    names = base_names | {index: user.name if user else "" for index, user in users.overlay.items()}
    return [index for index, text in names.items() if text and (split_words(text) or text) == key]


def resolve_movie(data: MovieData, reference: str) -> Movie:
    """Return the one movie with this id or title. Raises `NotFoundError` or `AmbiguousError`."""
    return _resolve_reference(
        data.films,
        reference.strip(),
        lambda title: find_movies_by_title(data, title),
        lambda query: search_movies(data, query, data.films.present, 5).tolist(),
    )


def resolve_user(data: MovieData, reference: str) -> User:
    """Return the one user with this id or name. Raises `NotFoundError` or `AmbiguousError`."""
    return _resolve_reference(
        data.users,
        reference.strip(),
        lambda name: find_users_by_name(data, name),
        lambda query: search_users(data, query, 3),
    )


def _resolve_reference[R: (Movie, User)](
    table: RecordTable[R],
    reference: str,
    find_by_name: Callable[[str], list[int]],
    find_similar: Callable[[str], list[int]],
) -> R:
    def format_choices(indices: list[int]) -> str:
        records = [table[index] for index in indices[:_MAX_LISTED_CHOICES]]
        return "".join(f"\n  id:{record.id}  {record.label}" for record in records)

    if reference.startswith("id:") and (index := table.find_index(reference[3:].strip())) is not None:
        return table[index]
    by_id = [] if (index := table.find_index(reference)) is None else [index]
    matches = list(dict.fromkeys(by_id + find_by_name(reference)))
    if len(matches) == 1:
        return table[matches[0]]
    if matches:
        message = f"{reference!r} could be more than one {table.noun}."
        raise AmbiguousError(f"{message} Give one of these ids:{format_choices(matches)}")
    message = f"There is no {table.noun} {reference[:80]!r}."
    if not reference.isdecimal() and (similar := find_similar(reference)):
        message += f" Did you mean one of these?{format_choices(similar)}"
    raise NotFoundError(message)
