"""Replacing a library's data set without changing the meaning of anything that users entered.

Entries refer to users and movies by id, so each such id must mean the same in both data sets. A
`_find_*_conflict` function returns the evidence that it does not, as a clause for an error message, or None.
"""

from collections import defaultdict
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np
lazy from rapidfuzz.distance import DamerauLevenshtein

from recommendare.data import Catalogue, MovieData, UserTable, convert_number_words, tokenize_title
from recommendare.errors import CorruptionError, NameTakenError
from recommendare.records import Id, User
from recommendare.storage import schema
from recommendare.storage.change_log import Change
from recommendare.storage.library import Library
from recommendare.storage.schema import BASE_TABLE, INVALIDATIONS_OWNER, MOVIE_TABLE, USER_TABLE
from recommendare.text import split_words

# Enough movies to tell another numbering from a few corrected titles.
_MOVIE_SAMPLE_SIZE = 300
_MAX_CONFLICT_SHARE = 0.1
_MIN_TITLE_SIMILARITY = 0.9
_MIN_NAME_SIMILARITY = 0.8
_MAX_AGE_INCREASE = 10
# Below this many ratings, two histories of one user can have little in common by chance.
_MIN_HISTORY_LENGTH = 10
_MIN_HISTORY_OVERLAP = 0.5
_MOVED_HISTORY_OVERLAP = 0.8


def plan_reload(library: Library, new_data: MovieData) -> list[Change]:
    """Return the changes that accompany the pointer to `new_data`.

    Users and movies that entries refer to, and that `new_data` lacks, are carried over. A value that
    exists only in the undo history does not block the reload: it is recorded as invalid instead.

    Raises:
        NameTakenError: A current entry would change its meaning, or the old data set is damaged.
    """

    def create_error(reason: str) -> NameTakenError:
        return NameTakenError(
            f"This data set cannot replace the one in {library.name!r}: {reason}. Load it under a new name."
        )

    try:
        old_data = library.data
    except CorruptionError:
        raise create_error("that one is damaged, and only identical data can repair it") from None
    entries = list(schema.iter_entries(library.change_log))
    scale_conflict = _find_scale_conflict(old_data, new_data)
    if scale_conflict and any(map(schema.has_rating_value, entries)):
        raise create_error(scale_conflict)
    if conflict := _find_numbering_conflict(old_data, new_data):
        raise create_error(conflict)

    changes, references = [], schema.collect_references(entries)
    for table, id in sorted(references):
        old_records = _get_records(old_data, table)
        if (index := old_records.find_index(id)) is None:
            continue
        record = old_records[index]
        if _get_records(new_data, table).find_index(id) is None:
            if not record.added:
                base_record = _get_base_user(library, id) if table == USER_TABLE else record
                changes.append(Change(table, id, "carried", schema.serialize_fields(base_record)))
        elif record.added:
            raise create_error(f"it uses the id {id}, which belongs to {record.label}")
        elif conflict := _find_id_conflict(library, new_data, table, id):
            raise create_error(conflict)
    return changes + _plan_invalidation(library, new_data, references)


def _plan_invalidation(
    library: Library, new_data: MovieData, current_references: set[schema.Reference]
) -> list[Change]:
    """Record the scale and the ids whose old values an undo must not restore."""
    old_data = library.data
    overwritten = [
        change._replace(value=previous_value)
        for batch in library.change_log.batches.values()
        if not batch.undoes
        for change, previous_value in zip(batch.changes, batch.previous_values, strict=True)
        if previous_value is not None
    ]
    invalidation: dict[str, Any] = {}
    if _find_scale_conflict(old_data, new_data) and any(map(schema.has_rating_value, overwritten)):
        invalidation["scale"] = True
    for table, id in sorted(schema.collect_references(overwritten) - current_references):
        if _get_records(old_data, table).find_index(id) is not None and (
            _get_records(new_data, table).find_index(id) is None
            or _find_id_conflict(library, new_data, table, id)
        ):
            invalidation.setdefault(table, []).append(id)
    if not invalidation:
        return []
    assert library.pointer is not None
    invalidation["fingerprint"] = library.pointer["fingerprint"]
    return [Change(BASE_TABLE, INVALIDATIONS_OWNER, library.pointer["blob"], invalidation)]


def _get_records(data: MovieData, table: str) -> Catalogue | UserTable:
    return data.films if table == MOVIE_TABLE else data.users


def _get_base_user(library: Library, user_id: str) -> User:
    """Return the profile that a data set gave. Edits apply to any data set, so they are no evidence."""
    users = library.data.users
    index = users.get_index(user_id)
    user = users.get_base_record(index)
    if index < users.ids.base_count:
        return user
    row = library.change_log.get_table(USER_TABLE)[user_id]
    # Format 1 merged the edits into the carried fields.
    carried = {name: value for name, value in row["carried"].items() if name not in row}
    return replace(user, **schema.deserialize_fields(carried))


def _find_scale_conflict(old_data: MovieData, new_data: MovieData) -> str | None:
    old, new = old_data.dataset.metadata, new_data.dataset.metadata
    if old.scale.top != new.scale.top:
        return f"its ratings go up to {new.scale.top:g}, and those entered go up to {old.scale.top:g}"
    if old.shift != new.shift:
        return f"its ratings are shifted by {new.shift:g}, and those entered by {old.shift:g}"
    return None


def _find_numbering_conflict(old_data: MovieData, new_data: MovieData) -> str | None:
    """Test a sample of all the movies, whether or not an entry refers to them."""
    ids = old_data.films.ids
    step = max(1, ids.base_count // _MOVIE_SAMPLE_SIZE)
    results = [
        _find_movie_conflict(old_data, new_data, ids[index])
        for index in range(0, ids.base_count, step)
        if new_data.films.find_index(ids[index]) is not None
    ]
    conflicts = list(filter(None, results))
    return conflicts[0] if len(conflicts) > _MAX_CONFLICT_SHARE * len(results) else None


def _find_id_conflict(library: Library, new_data: MovieData, table: str, id: str) -> str | None:
    """`id` must be in both data sets."""
    if table == USER_TABLE:
        return _find_user_conflict(library.data, new_data, _get_base_user(library, id))
    return _find_movie_conflict(library.data, new_data, id)


def _find_movie_conflict(old_data: MovieData, new_data: MovieData, movie_id: Id) -> str | None:
    old, new = (data.films.get_record(movie_id) for data in (old_data, new_data))
    if not old.title or old == new:
        return None
    if not new.title:
        return (
            f"it has no titles to check its ids against ({old.id} was {old.label}, and would be "
            f"{new.label}; --items gives a table of titles)"
        )
    if old.imdb_id and old.imdb_id == new.imdb_id:
        return None
    has_other_year = old.year and new.year and abs(old.year - new.year) > 1
    has_moved = _has_name_moved(old_data, new_data, MOVIE_TABLE, old.title, new.title, old.id)
    if not (has_other_year or has_moved) and any(
        _is_respelling(old_title, new_title, _MIN_TITLE_SIMILARITY) or _is_typo(old_title, new_title)
        for old_title in (old.title, *old.other_titles)
        for new_title in (new.title, *new.other_titles)
    ):
        return None
    return f"its ids mean other films ({old.id} was {old.label}, and would be {new.label})"


def _find_user_conflict(old_data: MovieData, new_data: MovieData, old: User) -> str | None:
    new = new_data.users.get_record(old.id)
    if old.name and not new.name:
        return (
            f"it has no names to check its user ids against ({old.id} was {old.label}, and would "
            f"be {new.label}; --people gives a table of names)"
        )
    if _is_other_profile(old_data, new_data, old, new):
        old_label, new_label = _format_profile(old), _format_profile(new)
        return f"its ids mean other people ({old.id} was {old_label}, and would be {new_label})"
    is_identified = old.name or (old.zip_code and old.zip_code == new.zip_code)
    if not is_identified and _has_other_history(old_data, new_data, old.id):
        return f"its ids mean other people (the user id {old.id} has another user's ratings)"
    return None


def _is_other_profile(old_data: MovieData, new_data: MovieData, old: User, new: User) -> bool:
    changed_field_count = sum(
        bool(old_text and new_text) and old_text.casefold() != new_text.casefold()
        for old_text, new_text in zip(_get_text_fields(old), _get_text_fields(new), strict=True)
    )
    if old.age is not None and new.age is not None and not 0 <= new.age - old.age <= _MAX_AGE_INCREASE:
        changed_field_count += 1
    if old.name:
        if old.name == new.name and not changed_field_count:
            return False
        is_corrected_typo = _is_typo(old.name, new.name) and (
            _get_history(old_data, old.id) == _get_history(new_data, old.id)
        )
        if (
            not (is_corrected_typo or _is_name_variant(old.name, new.name))
            or changed_field_count > (2 if old.name == new.name else 1)
            or _has_name_moved(old_data, new_data, USER_TABLE, old.name, new.name, old.id)
        ):
            return True
    elif changed_field_count != 1:
        return changed_field_count > 1
    # A small difference is a correction, unless the old profile is now under another id.
    return any(
        (index := old_data.users.find_index(other.id)) is None
        or not _has_same_fields(old_data.users.get_base_record(index), old)
        for other in _find_equal_profiles(new_data, old)
        if str(other.id) != str(old.id)
    )


def _has_name_moved(
    old_data: MovieData, new_data: MovieData, table: str, old_name: str, new_name: str, id: Id
) -> bool:
    """Whether the old name or title went to another id, or the new one came from one: no correction."""

    def find_other_ids(data: MovieData, name: str) -> set[str]:
        ids = _get_records(data, table).ids
        return {str(ids[index]) for index in _find_indices_by_name(data, table, name)} - {str(id)}

    return old_name != new_name and bool(
        find_other_ids(new_data, old_name) - find_other_ids(old_data, old_name)
        or find_other_ids(old_data, new_name) - find_other_ids(new_data, new_name)
    )


def _find_indices_by_name(data: MovieData, table: str, name: str) -> list[int]:
    """Return the data set's movies with exactly this title, or its users with exactly this name."""

    def build_index() -> dict[str, list[int]]:
        names = data.films.titles if table == MOVIE_TABLE else data.users.names
        indices = defaultdict(list)
        for index, value in enumerate(names.tolist()):
            indices[value].append(index)
        return indices

    return data.get_or_compute(("indices by name", table), build_index, base_only=True).get(name, [])


def _find_equal_profiles(data: MovieData, profile: User) -> list[User]:
    if profile.name:
        indices = _find_indices_by_name(data, USER_TABLE, profile.name)
    else:
        age = -1 if profile.age is None else profile.age
        indices = np.flatnonzero(data.users.base_attributes.ages == age).tolist()
    return [user for user in map(data.users.get_base_record, indices) if _has_same_fields(user, profile)]


def _has_same_fields(first: User, second: User) -> bool:
    return replace(first, id=second.id) == second


def _get_text_fields(user: User) -> tuple[str, str, str]:
    return user.gender, user.occupation, user.zip_code


def _format_profile(user: User) -> str:
    fields = (user.name, "" if user.age is None else str(user.age), *_get_text_fields(user))
    return ", ".join(filter(None, fields))


def _is_name_variant(old: str, new: str) -> bool:
    """`Ann`, `Anne` and `Ann Lee` can be one user."""
    shorter, longer = sorted((set(split_words(old)), set(split_words(new))), key=len)
    return bool(shorter and shorter <= longer) or _is_respelling(old, new, _MIN_NAME_SIMILARITY)


def _is_respelling(old: str, new: str, min_similarity: float) -> bool:
    """Texts that hold different numbers never are, however similar."""
    old_words, new_words = (convert_number_words(tokenize_title(text)) for text in (old, new))
    if list(filter(str.isdigit, old_words)) != list(filter(str.isdigit, new_words)):
        return False
    return SequenceMatcher(None, " ".join(old_words), " ".join(new_words)).ratio() >= min_similarity


def _is_typo(old: str, new: str) -> bool:
    """An edit distance of 1, which in a short text is below the threshold of `_is_respelling`."""
    has_number = any(map(str.isdigit, convert_number_words(tokenize_title(f"{old} {new}"))))
    is_comparable = len(old) > 2 and old[0] == new[:1] and not has_number
    return is_comparable and DamerauLevenshtein.distance(old, new) == 1


def _has_other_history(old_data: MovieData, new_data: MovieData, user_id: Id) -> bool:
    """An anonymous user is identified by the data set's own ratings."""
    old_history, new_history = (_get_history(data, user_id) for data in (old_data, new_data))
    if _has_most_of(new_history, old_history):
        return False
    min_length = min(len(old_history), len(new_history))
    # Only the movies are compared, so that a corrected or rescaled rating column passes.
    shared_movie_count = len(old_history.keys() & new_history.keys())
    if min_length >= _MIN_HISTORY_LENGTH and shared_movie_count < _MIN_HISTORY_OVERLAP * min_length:
        return True
    went_to_other = _has_new_owner(old_data, new_data, old_history, user_id)
    came_from_other = bool(new_history) and _has_new_owner(new_data, old_data, new_history, user_id)
    # A single rating identifies nobody.
    return (
        (went_to_other and came_from_other)
        or (went_to_other and len(old_history) > 1)
        or (came_from_other and len(new_history) > 1)
    )


def _has_most_of(history: dict[str, float], reference: dict[str, float]) -> bool:
    return len(history.items() & reference.items()) >= _MOVED_HISTORY_OVERLAP * len(reference)


def _has_new_owner(before: MovieData, after: MovieData, history: dict[str, float], user_id: Id) -> bool:
    """Whether a user other than `user_id` has `history` in `after`, and lacks it in `before`."""
    return any(
        not _has_most_of(_get_history(before, other_id), history)
        for other_id in _find_history_owners(after, history)
        if str(other_id) != str(user_id)
    )


def _get_history(data: MovieData, user_id: Id) -> dict[str, float]:
    """Return the data set's own ratings by the user, by movie id."""
    index, matrix = data.users.ids.find_index(user_id), data.ratings.base.by_user
    if index is None or index >= data.users.ids.base_count:
        return {}
    span = slice(*matrix.indptr[index : index + 2])
    movie_ids = (str(data.films.ids[movie_index]) for movie_index in matrix.indices[span].tolist())
    return dict(zip(movie_ids, matrix.data[span].tolist(), strict=True))


def _find_history_owners(data: MovieData, history: dict[str, float]) -> list[Id]:
    """Return the users who have most of `history`, and whose own history is not much longer."""
    base = data.ratings.base
    matrix, shared_counts = base.by_movie, np.zeros(data.users.ids.base_count, np.int32)
    for movie_id, rating in history.items():
        if (movie_index := data.films.find_index(movie_id)) is not None:
            span = slice(*matrix.indptr[movie_index : movie_index + 2])
            shared_counts[matrix.indices[span][matrix.data[span] == rating]] += 1
    is_owner = shared_counts >= _MOVED_HISTORY_OVERLAP * len(history)
    is_owner &= base.totals.user_counts <= 2 * len(history)
    return [data.users.ids[index] for index in np.flatnonzero(is_owner).tolist()]
