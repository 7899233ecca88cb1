"""Users' edits of a library: validation of their input, and the batch that each edit commits.

A `plan_*` function reads the library and writes nothing. Call it inside the plan that is given to
`Library.commit`, because it must run again if another writer commits first.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

from recommendare.data import MovieData, find_movies_by_title
from recommendare.errors import InputError, LimitError, NotFoundError, format_unknown_name
from recommendare.records import Id, Movie, Scale, User
from recommendare.storage import schema
from recommendare.storage.change_log import Change, PlannedBatch
from recommendare.storage.library import Library
from recommendare.storage.schema import MARK_TABLE, MOVIE_TABLE, RATING_TABLE, USER_TABLE
from recommendare.text import clean_field, split_words
from recommendare.validation import check_float, parse_int
lazy from recommendare.storage.imports import plan_kept_row_matches

type _Parser = Callable[[Any, str], Any]
"""Takes a value and its field's name, and returns the value to store."""

_MARK_LABELS = {
    "seen": "Seen {}",
    "dismissed": "Not interested in {}",
    "watchlist": "Put {} on the watchlist",
    "unseen": "Not seen {}",
    None: "Cleared the mark on {}",
}
_GENDER_CODES = {"f": "F", "female": "F", "woman": "F", "m": "M", "male": "M", "man": "M"}
_FIELD_ALIASES = {"sex": "gender", "zip": "zip_code"}
_MAX_EXTERNAL_ID = 10**10


def plan_register_user(library: Library, fields: Mapping[str, Any]) -> PlannedBatch:
    """The new id is the owner of every change."""
    profile = validate_user_fields(fields, library.data)
    user_id = schema.allocate_id(library.change_log, USER_TABLE, library.data.users.ids)
    changes = [Change(USER_TABLE, user_id, *item) for item in ({"added": True} | profile).items()]
    return f"Registered {User(user_id, profile.get('name', '')).label}", changes


def plan_update_user(library: Library, user_id: Id, fields: Mapping[str, Any]) -> PlannedBatch:
    user = library.data.users.get_record(user_id)
    current_fields = schema.serialize_fields(user)
    changes = [
        Change(USER_TABLE, str(user.id), name, False if value is None else value)
        for name, value in validate_user_fields(fields, library.data).items()
        if value != current_fields[name]
    ]
    return f"Edited {user.label}", changes


def plan_delete_user(library: Library, user_id: Id) -> PlannedBatch:
    user = library.data.users.get_record(user_id)
    if not user.added:
        raise InputError(f"{user.label} belongs to the data set. Only people added here can be deleted.")
    changes = [
        entry._replace(value=None)
        for entry in schema.iter_entries(library.change_log)
        if (USER_TABLE, str(user.id)) in schema.get_references(entry)
    ]
    return f"Deleted {user.label}", changes


def plan_rate_movies(library: Library, user_id: Id, ratings: Mapping[Id, float]) -> PlannedBatch:
    """A rating that is entered again unchanged keeps its time."""
    if not isinstance(ratings, Mapping):
        raise InputError(f"ratings must be a dictionary; got {type(ratings).__name__}.", "ratings")
    data, now = library.data, int(time.time())
    owner = str(data.users.ids[data.users.get_index(user_id)])
    movie_indices = [data.films.get_index(movie_id) for movie_id in ratings]
    values = [_validate_rating(rating, data.scale) for rating in ratings.values()]
    changes = []
    for movie_index, value in zip(movie_indices, values, strict=True):
        address = (RATING_TABLE, owner, str(data.films.ids[movie_index]))
        if not (entry := library.change_log.get_value(*address)) or entry[0] != value:
            changes.append(Change(*address, [value, now]))
    if len(values) == 1:
        return f"Rated {data.films[movie_indices[0]].name} {values[0]:g}", changes
    return f"Rated {len(values):,} films", changes


def plan_remove_rating(library: Library, user_id: Id, movie_id: Id) -> PlannedBatch:
    data = library.data
    user_index, movie_index = data.users.get_index(user_id), data.films.get_index(movie_id)
    user, movie = data.users[user_index], data.films[movie_index]
    if movie_index not in data.get_viewer(user_index).films:
        raise NotFoundError(f"{user.label} has not rated {movie.label}.")
    return f"Removed the rating of {movie.name}", [Change(RATING_TABLE, str(user.id), str(movie.id), False)]


def plan_mark_movie(library: Library, user_id: Id, movie_id: Id, mark: str | None) -> PlannedBatch:
    if mark not in _MARK_LABELS:
        raise InputError(format_unknown_name("mark", mark, filter(None, _MARK_LABELS)), "mark")
    user, movie = library.data.users.get_record(user_id), library.data.films.get_record(movie_id)
    return _MARK_LABELS[mark].format(movie.name), [Change(MARK_TABLE, str(user.id), str(movie.id), mark)]


def plan_add_movie(library: Library, fields: Mapping[str, Any]) -> PlannedBatch:
    """The new id is the owner of the first change. There is no change if the catalogue has the movie."""
    fields = validate_movie_fields(fields, library.data)
    if duplicate := find_duplicate_movie(library, fields):
        return f"{duplicate.label} is already here", []
    movie_id = schema.allocate_id(library.change_log, MOVIE_TABLE, library.data.films.ids)
    matches = plan_kept_row_matches(library, Movie(movie_id, **schema.deserialize_fields(fields)))
    return f"Added {fields['title']}", [Change(MOVIE_TABLE, movie_id, "movie", fields), *matches]


def find_duplicate_movie(library: Library, fields: Mapping[str, Any]) -> Movie | None:
    """Return the movie with the title and year of the validated `fields`, unless the IMDb ids differ."""
    title, imdb_id = fields["title"], fields.get("imdb_id")
    for movie_index in find_movies_by_title(library.data, title):
        movie = library.data.films[movie_index]
        has_other_imdb_id = imdb_id and movie.imdb_id and imdb_id != movie.imdb_id
        is_same_title = split_words(movie.title) == split_words(title)
        if is_same_title and movie.year == fields.get("year") and not has_other_imdb_id:
            return movie
    return None


def validate_user_fields(fields: Mapping[str, Any], data: MovieData) -> dict[str, Any]:
    """Return the given fields in their stored form, or raise `InputError`. An empty value clears a field."""
    metadata = data.dataset.metadata
    parsers: dict[str, _Parser] = {
        "name": _parse_text,
        "age": partial(_parse_optional_int, minimum=0, maximum=130),
        "gender": partial(_parse_category, labels=metadata.genders, synonyms=_GENDER_CODES),
        "occupation": partial(_parse_category, labels=metadata.occupations, synonyms={}),
        "zip_code": _parse_text,
        "likes": partial(_parse_genres, data=data),
    }
    return _parse_fields(fields, parsers)


def validate_movie_fields(fields: Mapping[str, Any], data: MovieData) -> dict[str, Any]:
    """Like `validate_user_fields`, for a movie. `title` is required."""
    parsers: dict[str, _Parser] = {
        "title": _parse_text,
        "year": partial(_parse_optional_int, minimum=1800, maximum=2200),
        "genres": partial(_parse_genres, data=data),
        "imdb_id": _parse_imdb_id,
        "tmdb_id": partial(_parse_optional_int, minimum=1, maximum=_MAX_EXTERNAL_ID),
    }
    parsed = _parse_fields(fields, parsers)
    if not parsed.get("title"):
        raise InputError("A film needs a title.", "title")
    return parsed


def _validate_rating(rating: object, scale: Scale) -> float:
    if isinstance(rating, Decimal) and rating.is_finite():
        rating = float(rating)
    return check_float(rating, "rating", 0, scale.top, exclusive_minimum=scale.lowest != 0)


def _parse_fields(fields: Mapping[str, Any], parsers: dict[str, _Parser]) -> dict[str, Any]:
    if not isinstance(fields, Mapping):
        raise InputError(f"fields must be a dictionary with any of the keys: {', '.join(parsers)}.")
    parsed: dict[str, Any] = {}
    for given_name, given_value in fields.items():
        name = str(given_name).strip().lower().replace(" ", "_")
        name = _FIELD_ALIASES.get(name, name)
        if name not in parsers:
            raise InputError(format_unknown_name("field", given_name, parsers))
        value = parsers[name](given_value, name)
        if parsed.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice, with different values.", name)
    return parsed


def _parse_text(value: Any, name: str) -> str:
    if value is not None and not isinstance(value, str | Real):
        raise InputError(f"{name} must be text; got {type(value).__name__}.", name)
    try:
        return clean_field("" if value is None else str(value))
    except LimitError as error:
        raise InputError(str(error), name) from None


def _parse_optional_int(value: Any, name: str, minimum: int, maximum: int) -> int | None:
    # A DataFrame holds a column of integers with gaps as floats.
    text = _parse_text(value, name).removesuffix(".0")
    return parse_int(text, name, minimum, maximum) if text else None


def _parse_imdb_id(value: Any, name: str) -> int | None:
    digits = _parse_text(value, name).lower().removeprefix("tt")
    return _parse_optional_int(digits, name, 1, _MAX_EXTERNAL_ID)


def _parse_category(value: Any, name: str, labels: Iterable[str], synonyms: dict[str, str]) -> str:
    """Return the data set's spelling of the value if it has one. Other values are accepted too."""
    text = _parse_text(value, name)
    label = next((label for label in labels if label.casefold() == text.casefold()), None)
    return label or synonyms.get(text.casefold(), text)


def _parse_genres(value: Any, name: str, data: MovieData) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str):
        value = value.replace("|", ",").split(",")
    if not isinstance(value, Iterable):
        raise InputError(f"{name} must be a list of genres; got {type(value).__name__}.", name)
    texts = (_parse_text(genre, name) for genre in value)
    return sorted({data.films.resolve_genre(text, name) for text in texts if text}, key=str.casefold)
