"""The current movies and users: the data set's records, with an overlay of those entered since."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recommendare.data.arrays import Column, IdMap
from recommendare.data.dataset import TITLE_SEPARATOR, Dataset
from recommendare.data.sparse import pad_matrix
from recommendare.errors import InputError, NotFoundError, format_unknown_name
from recommendare.records import Id, Movie, User
from recommendare.text import split_words

_DECODED_RECORD_CACHE_SIZE = 10_000


class RecordTable[R](ABC):
    """Records by index. Indices are stable: a deleted record keeps its index.

    Attributes:
        ids: The id of each index.
        overlay: The records that were added or edited, by index. None marks a deleted record.
        get_base_record: Returns the data set's record at an index, ignoring the overlay.
    """

    noun: ClassVar[str]
    """What messages call a record."""
    _cached_columns: ClassVar[tuple[str, ...]]

    def __init__(self, base_ids: Column) -> None:
        self.ids = IdMap(base_ids)
        self.overlay: dict[int, R | None] = {}
        self.get_base_record = lru_cache(_DECODED_RECORD_CACHE_SIZE)(self._decode_record)

    @abstractmethod
    def _decode_record(self, index: int) -> R:
        """Build a record from the data set's arrays. Beyond them, the record has only its id."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> R:
        return self.overlay.get(index) or self.get_base_record(int(index))

    def find_index(self, id: Id) -> int | None:
        """Return the index of an id, or None if it is unknown or deleted."""
        index = self.ids.find_index(id)
        return index if index is not None and self.overlay.get(index, True) else None

    def get_index(self, id: Id) -> int:
        """Like `find_index`, but raises `NotFoundError`."""
        if (index := self.find_index(id)) is None:
            raise NotFoundError(f"There is no {self.noun} with the id {str(id)[:80]!r}.")
        return index

    def get_indices(self, ids: Iterable[Id]) -> np.ndarray:
        """Return the index of each id, or raise `NotFoundError`."""
        return np.array([self.get_index(id) for id in ids], np.intp)

    def get_record(self, id: Id) -> R:
        """Return the record of an id, or raise `NotFoundError`."""
        return self[self.get_index(id)]

    def set_record(self, index: int, record: R | None) -> None:
        """Put a record in the overlay; None deletes it."""
        self.overlay[index] = record
        for name in self._cached_columns:
            vars(self).pop(name, None)

    @cached_property
    def present(self) -> np.ndarray:
        """A mask that is False for deleted records."""
        present = np.ones(len(self), bool)
        present[[index for index, record in self.overlay.items() if record is None]] = False
        return present


class Catalogue(RecordTable[Movie]):
    """The movies. The overlay holds only added movies, since a data set's own cannot be edited."""

    noun = "film"
    _cached_columns = ("present", "years", "genres", "canonical_indices", "tags")

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset.movies.ids)
        self._base, self._base_tags = dataset.movies, dataset.tags
        self.titles = dataset.movies.titles
        self.genre_names = dataset.metadata.genres
        self.tag_names = dataset.tags.names

    def _decode_record(self, index: int) -> Movie:
        if index >= self.ids.base_count:
            return Movie(self.ids[index])
        base, other_titles = self._base, self._base.other_titles[index]
        return Movie(
            id=self.ids[index],
            title=base.titles[index],
            year=int(base.years[index]) or None,
            genres=self.decode_genres(base.genres[index]),
            other_titles=tuple(other_titles.split(TITLE_SEPARATOR)) if other_titles else (),
            imdb_id=int(base.imdb_ids[index]) or None,
            tmdb_id=int(base.tmdb_ids[index]) or None,
        )

    def resolve_genre(self, name: str, field: str = "genres") -> str:
        """Return the catalogue's spelling of a genre: `sci fi` is Sci-Fi, and `children` is Children's.

        Raises:
            InputError: The genre is unknown. The error's `field` is `field`.
        """
        for genre in self.genre_names:
            if _normalize_genre(genre) == _normalize_genre(name):
                return genre
        raise InputError(format_unknown_name("genre", name, self.genre_names), field)

    def encode_genres(self, names: tuple[str, ...]) -> np.ndarray:
        """Return the boolean mask of these names over `genre_names`."""
        keys = set(map(_normalize_genre, names))
        return np.array([_normalize_genre(genre) in keys for genre in self.genre_names], bool)

    def decode_genres(self, mask: np.ndarray) -> tuple[str, ...]:
        return tuple(name for name, is_set in zip(self.genre_names, mask.tolist(), strict=True) if is_set)

    def find_unique_positions(self, movies: np.ndarray) -> np.ndarray:
        """Return the positions in `movies` that are not a duplicate of an earlier position, ascending."""
        return np.sort(np.unique(self.canonical_indices[movies], return_index=True)[1])

    @cached_property
    def years(self) -> np.ndarray:
        """Shape (movies,), with 0 where unknown."""
        return _append_rows(self._base.years, [self[index].year or 0 for index in self.overlay])

    @cached_property
    def genres(self) -> np.ndarray:
        """Boolean, shape (movies, genres)."""
        added_rows = [self.encode_genres(self[index].genres) for index in self.overlay]
        return _append_rows(self._base.genres, added_rows)

    @cached_property
    def canonical_indices(self) -> np.ndarray:
        """Shape (movies,). Equal for duplicates, that is, for one movie under several ids."""
        return _append_rows(self._base.canonical_indices, list(self.overlay))

    @cached_property
    def tags(self) -> csr_array:
        """How often each tag was applied, shape (movies, tags)."""
        tags, tag_count = self._base_tags, len(self.tag_names)
        base = csr_array((tags.counts, tags.tag_indices, tags.indptr), (self.ids.base_count, tag_count))
        return pad_matrix(base, (len(self), tag_count))


class UserAttributes(NamedTuple):
    """Every user's age, gender code and occupation code (-1 where unknown), and stated likes."""

    ages: np.ndarray
    genders: np.ndarray
    occupations: np.ndarray
    likes: np.ndarray


class UserTable(RecordTable[User]):
    """The users. The overlay holds registered users and edited profiles."""

    noun = "person"
    _cached_columns = ("present", "attributes")

    def __init__(self, dataset: Dataset, catalogue: Catalogue) -> None:
        super().__init__(dataset.users.ids)
        self._base = base = dataset.users
        self._metadata, self._catalogue = dataset.metadata, catalogue
        self.names = base.names
        self.base_attributes = UserAttributes(base.ages, base.genders, base.occupations, base.likes)

    def _decode_record(self, index: int) -> User:
        if index >= self.ids.base_count:
            return User(self.ids[index])
        base = self._base
        age, gender, occupation = int(base.ages[index]), base.genders[index], base.occupations[index]
        return User(
            id=self.ids[index],
            name=base.names[index],
            age=age if age >= 0 else None,
            gender=self._metadata.genders[gender] if gender >= 0 else "",
            occupation=self._metadata.occupations[occupation] if occupation >= 0 else "",
            zip_code=base.zip_codes[index],
            likes=self._catalogue.decode_genres(base.likes[index]),
        )

    @cached_property
    def attributes(self) -> UserAttributes:
        """The current attributes. A gender or occupation that the data set lacks gets the next free code."""
        if not self.overlay:
            return self.base_attributes
        added_count = len(self) - self.ids.base_count
        ages, genders, occupations, likes = (
            np.concatenate([column, np.zeros((added_count, *column.shape[1:]), column.dtype)])
            for column in self.base_attributes
        )
        gender_codes = _create_label_codes(self._metadata.genders)
        occupation_codes = _create_label_codes(self._metadata.occupations)
        for index in self.overlay:
            user = self[index]
            ages[index] = -1 if user.age is None else user.age
            genders[index] = gender_codes.setdefault(user.gender.casefold(), len(gender_codes) - 1)
            occupations[index] = occupation_codes.setdefault(
                user.occupation.casefold(), len(occupation_codes) - 1
            )
            likes[index] = self._catalogue.encode_genres(user.likes)
        return UserAttributes(ages, genders, occupations, likes)


def _append_rows(base: np.ndarray, rows: list) -> np.ndarray:
    return np.concatenate([base, np.array(rows, base.dtype)]) if rows else base


def _normalize_genre(name: str) -> str:
    return "".join(split_words(name)).removesuffix("s") or name


def _create_label_codes(labels: list[str]) -> dict[str, int]:
    """Map each case-folded label to its index, and the empty label to -1."""
    return {label.casefold(): code for code, label in enumerate(["", *labels], start=-1)}
