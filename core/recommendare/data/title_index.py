"""The index of movie titles, used both by interactive search and by import matching.

It has two segments: the data set's movies, cached on disk, and the movies added since, held in memory.
A segment builds the postings of each field at their first use, so loading a data set pays only for search.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
lazy from rapidfuzz import fuzz, process
lazy from rapidfuzz.distance import OSA

from recommendare.cache import Cache
from recommendare.data.arrays import Arrays, DeriveArrays, StringArray
from recommendare.data.dataset import TITLE_SEPARATOR, MovieArrays
from recommendare.data.tables import Catalogue
from recommendare.data.titles import (
    convert_number_words,
    list_full_titles,
    list_partial_titles,
    normalize_title,
    remove_spaces,
    tokenize_title,
)

FULL_TITLE_PREFIX = "="
"""Distinguishes the term of a complete title, without spaces, from that of a word or a partial title."""

_MAX_CODE_POINT = "\U0010ffff"
_MAX_FUZZY_TERMS = 30


class _Document(NamedTuple):
    movie_index: int
    title: str
    other_titles: Sequence[str]
    year: int


class _Postings:
    """An inverted index: sorted terms, and the offset of each one's movie indices. Terms may repeat."""

    def __init__(self, arrays: Arrays) -> None:
        self.terms = StringArray.from_arrays(arrays, "keys").tolist()
        self._movies, self._offsets = arrays["films"], arrays["starts"]

    @staticmethod
    def serialize(terms: Iterable[str], movies: np.ndarray, offsets: np.ndarray) -> Arrays:
        return StringArray.from_strings(terms).to_arrays("keys") | {"films": movies, "starts": offsets}

    def find_movies(self, term: str, *, is_prefix: bool = False) -> np.ndarray:
        start = bisect_left(self.terms, term)
        stop = bisect_left(self.terms, term + (_MAX_CODE_POINT if is_prefix else "\0"), start)
        return self._movies[self._offsets[start] : self._offsets[stop]]


class _NormalizedPostings(_Postings):
    """Postings of the normalized full and partial titles, and the full ones in order of year."""

    def __init__(self, arrays: Arrays) -> None:
        super().__init__(arrays)
        self.titles = StringArray.from_arrays(arrays, "titles").tolist()
        self.title_years, self.title_movies = arrays["title_years"], arrays["title_movies"]

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(" ".join(self.titles).split())


class _Segment:
    def __init__(self, get_documents: Callable[[], Iterable[_Document]], derive_arrays: DeriveArrays) -> None:
        self._get_documents, self._derive_arrays = get_documents, derive_arrays

    @cached_property
    def tokens(self) -> _Postings:
        return _Postings(self._derive_arrays("title-index", lambda: _index_tokens(self._get_documents())))

    @cached_property
    def normalized(self) -> _NormalizedPostings:
        arrays = self._derive_arrays("normalized-titles", lambda: _index_normalized(self._get_documents()))
        return _NormalizedPostings(arrays)


def _index_tokens(documents: Iterable[_Document]) -> Arrays:
    movies_by_term = defaultdict(list)
    for movie_index, title, other_titles, year in documents:
        terms = {str(year)} if year else set()
        for tokens in map(tokenize_title, filter(None, (title, *other_titles))):
            for variant in (tokens, convert_number_words(tokens)):
                terms.update(variant, [FULL_TITLE_PREFIX + "".join(variant)])
        for term in terms:
            movies_by_term[term].append(movie_index)
    sorted_terms = sorted(movies_by_term)
    movie_lists = [movies_by_term[term] for term in sorted_terms]
    movies = np.fromiter(chain.from_iterable(movie_lists), np.int32)
    return _Postings.serialize(sorted_terms, movies, np.cumsum([0, *map(len, movie_lists)]))


def _index_normalized(documents: Iterable[_Document]) -> Arrays:
    terms: list[str] = []
    movies: list[int] = []
    rows = []
    for movie_index, title, other_titles, year in documents:
        full_titles = set(map(normalize_title, list_full_titles(title, other_titles)))
        for name in full_titles:
            terms.append(_create_term(name, is_full=True))
            rows.append((year, movie_index, name))
        parts = chain.from_iterable(map(list_partial_titles, (title, *other_titles)))
        terms += [
            _create_term(part, is_full=False) for part in set(map(normalize_title, parts)) - full_titles
        ]
        movies += [movie_index] * (len(terms) - len(movies))
    # Few terms are shared, so repeating those is much faster than grouping the movies by term.
    order = sorted(range(len(terms)), key=terms.__getitem__)
    postings = _Postings.serialize(
        (terms[i] for i in order), np.array(movies, np.int32)[order], np.arange(len(terms) + 1)
    )
    rows.sort()
    return {
        **postings,
        **StringArray.from_strings(name for _, _, name in rows).to_arrays("titles"),
        "title_years": np.array([year for year, _, _ in rows], np.int64),
        "title_movies": np.array([movie_index for _, movie_index, _ in rows], np.int32),
    }


def _create_term(normalized_title: str, *, is_full: bool) -> str:
    # A title of punctuation alone is not normalized away, so both kinds need a prefix.
    return (FULL_TITLE_PREFIX if is_full else "~") + remove_spaces(normalized_title)


class TitleIndex:
    """Finds movie indices by the tokens of their titles, or by their normalized titles.

    Args:
        base: The data set's movies.
        catalogue: Supplies the added movies. The index follows changes to them.
        derive_arrays: Caches the base segment.
    """

    def __init__(self, base: MovieArrays, catalogue: Catalogue, derive_arrays: DeriveArrays) -> None:
        self._catalogue = catalogue
        self._base_segment = _Segment(lambda: _iter_base_documents(base), derive_arrays)
        self._overlay_cache = Cache(max_size=1)

    def prepare_search(self) -> None:
        """Build or open the token postings now, instead of at the first search."""
        _ = self._base_segment.tokens

    def find_by_token(self, term: str, *, is_prefix: bool = False) -> np.ndarray:
        """Return the movies with this word, year or full-title term, or with one that starts with it."""
        return np.concatenate([s.tokens.find_movies(term, is_prefix=is_prefix) for s in self._get_segments()])

    def find_by_similar_token(self, term: str, max_distance: int) -> Iterator[np.ndarray]:
        """Yield the movies of each term of the same kind within an edit distance of `term`."""
        is_full_title = term.startswith(FULL_TITLE_PREFIX)
        for postings in (segment.tokens for segment in self._get_segments()):
            for similar, _, _ in process.extract(
                term, postings.terms, scorer=OSA.distance, score_cutoff=max_distance, limit=_MAX_FUZZY_TERMS
            ):
                if similar.startswith(FULL_TITLE_PREFIX) == is_full_title:
                    yield postings.find_movies(similar)

    def find_by_normalized_titles(self, titles: Iterable[str], *, is_full: bool) -> list[int]:
        """Return the movies that have one of these as a full title, or else as a partial title."""
        terms = [_create_term(title, is_full=is_full) for title in titles]
        fields = [segment.normalized for segment in self._get_segments()]
        return [movie for term in terms for field in fields for movie in field.find_movies(term).tolist()]

    def find_similar_titles(self, title: str, year: int, cutoff: float) -> Iterator[tuple[str, float, int]]:
        """Yield (normalized title, score out of 100, movie) for the closest titles of `year` ± 1."""
        for field in (segment.normalized for segment in self._get_segments()):
            start, stop = field.title_years.searchsorted((year - 1, year + 2))
            matches = process.extract(title, field.titles[start:stop], scorer=fuzz.ratio, score_cutoff=cutoff)
            for similar, score, offset in matches:
                yield similar, score, int(field.title_movies[start + offset])

    def has_word(self, word: str) -> bool:
        """Return whether any normalized title contains this word."""
        return any(word in segment.normalized.vocabulary for segment in self._get_segments())

    def _get_segments(self) -> list[_Segment]:
        if not self._catalogue.overlay:
            return [self._base_segment]
        # `present` is replaced whenever a movie is added or removed.
        version = (self._catalogue.present,)
        overlay = self._overlay_cache.get_or_compute(None, self._create_overlay_segment, depends_on=version)
        return [self._base_segment, overlay]

    def _create_overlay_segment(self) -> _Segment:
        documents = [
            _Document(index, movie.title, movie.other_titles, movie.year or 0)
            for index, movie in self._catalogue.overlay.items()
            if movie
        ]
        return _Segment(lambda: documents, lambda _, build: build())


def _iter_base_documents(movies: MovieArrays) -> Iterator[_Document]:
    rows = zip(movies.titles.tolist(), movies.other_titles.tolist(), movies.years.tolist(), strict=True)
    for index, (title, other_titles, year) in enumerate(rows):
        yield _Document(index, title, other_titles.split(TITLE_SEPARATOR) if other_titles else (), year)
