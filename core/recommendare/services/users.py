"""Registering, finding and comparing users."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from recommendare import models, storage
from recommendare.data import resolve_user, search_users
from recommendare.records import Id, User
from recommendare.results import Neighbour, UserProfile, UserRow
from recommendare.services.session import Session
from recommendare.storage import Library, PlannedBatch
from recommendare.validation import check_int


class UserService:
    """Reads and writes the users of the open library."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def register_user(self, fields: Mapping[str, Any] | None = None) -> Id:
        """Add a user.

        Args:
            fields: Any of `name`, `age`, `gender` (or `sex`), `occupation`, `zip_code` and `likes`.

        Returns:
            The new user's id.

        Raises:
            InputError: A field is unknown or its value is invalid.
        """

        def plan(library: Library) -> tuple[PlannedBatch, str]:
            label, changes = storage.plan_register_user(library, {} if fields is None else fields)
            return (label, changes), changes[0].owner

        return self.user(self._session.write_with_result(plan)).id

    def update_user(self, user: Id, fields: Mapping[str, Any]) -> None:
        """Change some fields of a user's profile.

        Args:
            user: The user's id.
            fields: As for `register_user`. An empty value clears a field; omitted fields are unchanged.

        Raises:
            NotFoundError: `user` is unknown.
            InputError: A field is unknown or its value is invalid.
        """
        self._session.write(lambda library: storage.plan_update_user(library, user, fields))

    def update_user_likes(self, user: Id, likes: Iterable[str]) -> None:
        """Replace the genres that a user says they like.

        Args:
            user: The user's id.
            likes: Genre names, in any case.

        Raises:
            NotFoundError: `user` is unknown.
            InputError: A genre is unknown.
        """
        # A write may be planned more than once, which would exhaust an iterator.
        self.update_user(user, {"likes": list(likes) if isinstance(likes, Iterator) else likes})

    def delete_user(self, user: Id) -> None:
        """Delete a registered user, with everything they entered.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
            InputError: The user belongs to the data set.
        """
        self._session.write(lambda library: storage.plan_delete_user(library, user))

    def check_user(self, fields: Mapping[str, Any]) -> None:
        """Validate a profile without saving it.

        Args:
            fields: As for `register_user`.

        Raises:
            InputError: A field is unknown or its value is invalid.
        """
        with self._session.read_data() as data:
            storage.validate_user_fields(fields, data)

    def user(self, user: Id) -> User:
        """Return a user's record.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read_data() as data:
            return data.users.get_record(user)

    def has_user(self, user: Id) -> bool:
        """Return whether a user exists.

        Args:
            user: The id to look for.
        """
        with self._session.read_data() as data:
            return data.users.find_index(user) is not None

    def find_user(self, id_or_name: Id) -> User:
        """Return the one user with this id or name.

        Args:
            id_or_name: An id, or a name in any case. `id:7` can only be an id.

        Raises:
            NotFoundError: No user matches. The message lists similar ones.
            AmbiguousError: Several users match. The message lists their ids.
        """
        with self._session.read_data() as data:
            return resolve_user(data, str(id_or_name))

    def search_users(self, query: str = "", count: int = 50) -> list[UserRow]:
        """Search users by id, name and occupation.

        Args:
            query: Word prefixes, all of which must match.
            count: The maximum number of results.

        Returns:
            An exact id first, then the users entered here, then those of the data set.
        """
        with self._session.read_data() as data:
            rating_counts = data.ratings.totals.user_counts
            matches = search_users(data, str(query), check_int(count, "count", 0))
            return [UserRow(data.users[index], int(rating_counts[index])) for index in matches]

    def profile(self, user: Id) -> UserProfile:
        """Return a user's record with a summary of their ratings.

        Args:
            user: The user's id.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read_data() as data:
            index = data.users.get_index(user)
            ratings = data.get_viewer(index).values
            (liked_genres,) = models.infer_liked_genres(data, data.ratings.get_user_rows(np.array([index])))
            mean = float(ratings.mean()) if len(ratings) else None
            return UserProfile(data.users[index], len(ratings), mean, data.films.decode_genres(liked_genres))

    def similarity(self, user: Id, other: Id) -> float:
        """Return the cosine similarity of two users. `LibraryInfo.similarity_basis` says what is compared.

        Args:
            user: A user's id.
            other: Another user's id.

        Raises:
            NotFoundError: `user` or `other` is unknown.
        """
        with self._session.read_data() as data:
            return float(
                models.compute_similarities(data, data.get_viewer_by_id(user))[data.users.get_index(other)]
            )

    def neighbours(self, user: Id, count: int = 10) -> list[Neighbour]:
        """Find the users with the highest `similarity` to a user.

        Args:
            user: The user's id.
            count: The maximum number of neighbours.

        Returns:
            The neighbours, most similar first.

        Raises:
            NotFoundError: `user` is unknown.
        """
        with self._session.read_data() as data:
            viewer = data.get_viewer_by_id(user)
            similarities, neighbours = models.compute_similarities(data, viewer), []
            for index in models.find_nearest_users(data, viewer)[: check_int(count, "count", 0)].tolist():
                movies, _ = data.ratings.get_user_ratings(index)
                shared_count = len(np.intersect1d(viewer.films, movies, assume_unique=True))
                neighbours.append(Neighbour(data.users[index], float(similarities[index]), shared_count))
            return neighbours
