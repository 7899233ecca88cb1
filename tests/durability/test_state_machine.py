"""Random sequences of operations on SQLite, on MongoDB and on a model of dictionaries, which must agree."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from recommendare import Movie, Recommendare, RecommendareError
from tests.durability.settings import LONG
from tests.support.libraries import load_rows

FIRST_ID = 1_000_000_001
BASE_USER_IDS, BASE_MOVIE_IDS = (1, 2), (1, 2, 3)
DATASETS = ({(1, 1): 5, (1, 2): 1, (2, 3): 3}, {(1, 1): 2, (2, 1): 4, (2, 2): 4})

# At any time some of these ids do not exist, and must then be rejected.
user_ids = st.sampled_from([*BASE_USER_IDS, FIRST_ID, FIRST_ID + 1])
movie_ids = st.sampled_from([*BASE_MOVIE_IDS, FIRST_ID])
names = st.sampled_from(["Sam", "$set.a", "[b]名", '="x"'])


@dataclass
class ExpectedState:
    names: dict = field(default_factory=lambda: dict.fromkeys(BASE_USER_IDS, ""))
    movie_ids: set = field(default_factory=lambda: set(BASE_MOVIE_IDS))
    ratings: dict = field(default_factory=dict)
    """The entered ratings by user id and movie id, with None for one that was removed."""
    marks: dict = field(default_factory=dict)


class StoreMachine(RuleBasedStateMachine):
    """Each store has two clients: a writer and a reader."""

    def __init__(self, store_options):
        super().__init__()
        self.store_options, self.exit_stack = store_options, ExitStack()
        self.base_ratings, self.expected, self.undo_stack, self.backup_state = {}, ExpectedState(), [], None
        self.next_user_id = self.next_movie_id = FIRST_ID
        self.reopen_clients()
        self.load_dataset(DATASETS[0])

    def teardown(self):
        with self.exit_stack:
            self.call_writers(lambda r: r.delete_library(r.info().name))

    def call_writers(self, call):
        return [call(writer) for writer, _ in self.clients]

    def check_edit(self, is_valid, call, update_expected):
        """`update_expected` does to the model what `call` does to a store, and returns the same result."""
        if not is_valid:
            for writer, _ in self.clients:
                with pytest.raises(RecommendareError):
                    call(writer)
            return
        previous = deepcopy(self.expected)
        assert self.call_writers(call) == [update_expected(self.expected)] * 2
        if previous != self.expected:
            self.undo_stack.append(previous)

    def has_ids(self, user_id, *movie_ids):
        return user_id in self.expected.names and self.expected.movie_ids >= set(movie_ids)

    def get_expected_ratings(self):
        return {key: rating for key, rating in (self.base_ratings | self.expected.ratings).items() if rating}

    @rule()
    def reopen_clients(self):
        self.exit_stack.close()
        self.clients = [
            [self.exit_stack.enter_context(Recommendare(**options)) for _ in range(2)]
            for options in self.store_options
        ]

    @rule()
    def swap_clients(self):
        for pair in self.clients:
            pair.reverse()

    @rule(ratings=st.sampled_from(DATASETS))
    def load_dataset(self, ratings):
        self.base_ratings, rows = ratings, [(*key, rating) for key, rating in ratings.items()]
        self.call_writers(lambda r: load_rows(r, rows, [Movie(id, f"Film {id}") for id in BASE_MOVIE_IDS]))

    @rule(
        user_id=user_ids, ratings=st.dictionaries(movie_ids, st.sampled_from([0.5, 2, 4.2, 5, 6]), min_size=1)
    )
    def rate_movies(self, user_id, ratings):
        self.check_edit(
            self.has_ids(user_id, *ratings) and max(ratings.values()) <= 5,
            lambda r: r.rate_movies(user_id, ratings),
            lambda state: state.ratings.update({(user_id, id): rating for id, rating in ratings.items()}),
        )

    @rule(user_id=user_ids, movie_id=movie_ids)
    def remove_rating(self, user_id, movie_id):
        self.check_edit(
            (user_id, movie_id) in self.get_expected_ratings(),
            lambda r: r.remove_rating(user_id, movie_id),
            lambda state: state.ratings.update({(user_id, movie_id): None}),
        )

    @rule(user_id=user_ids, movie_id=movie_ids, mark=st.sampled_from(["seen", "watchlist", None]))
    def mark_movie(self, user_id, movie_id, mark):
        def update_expected(state):
            state.marks[user_id, movie_id] = mark
            if mark is None:
                del state.marks[user_id, movie_id]

        is_valid = self.has_ids(user_id, movie_id)
        self.check_edit(is_valid, lambda r: r.mark_movie(user_id, movie_id, mark), update_expected)

    @rule(name=names)
    def register_user(self, name):
        id, self.next_user_id = self.next_user_id, self.next_user_id + 1
        self.check_edit(
            True,
            lambda r: r.register_user({"name": name}),
            lambda state: state.names.update({id: name}) or id,
        )

    @rule(user_id=user_ids, name=names)
    def rename_user(self, user_id, name):
        self.check_edit(
            self.has_ids(user_id),
            lambda r: r.update_user(user_id, {"name": name}),
            lambda state: state.names.update({user_id: name}),
        )

    @rule(user_id=user_ids)
    def delete_user(self, user_id):
        def update_expected(state):
            del state.names[user_id]
            state.ratings, state.marks = (
                {key: value for key, value in table.items() if key[0] != user_id}
                for table in (state.ratings, state.marks)
            )

        is_valid = self.has_ids(user_id) and user_id >= FIRST_ID
        self.check_edit(is_valid, lambda r: r.delete_user(user_id), update_expected)

    @rule()
    def add_movie(self):
        id, self.next_movie_id = self.next_movie_id, self.next_movie_id + 1
        self.check_edit(
            True, lambda r: r.add_movie({"title": f"New {id}"}), lambda state: state.movie_ids.add(id) or id
        )

    @rule()
    def undo_edit(self):
        if self.undo_stack:
            self.call_writers(Recommendare.undo)
            self.expected = self.undo_stack.pop()
        else:
            self.check_edit(False, Recommendare.undo, None)

    @rule()
    def write_backups(self):
        self.call_writers(lambda r: r.backup(f"{r.store_kind}.zip", overwrite=True))
        self.backup_state = deepcopy((self.base_ratings, self.expected, self.undo_stack))

    @precondition(lambda self: self.backup_state)
    @rule()
    def restore_backup_of_other_store(self):
        for (writer, reader), other_kind in zip(self.clients, ("MongoDB", "SQLite"), strict=True):
            writer.restore(f"{other_kind}.zip", replace=True)
            reader.reopen()
        self.base_ratings, self.expected, self.undo_stack = deepcopy(self.backup_state)

    @invariant()
    def check_clients_match_model(self):
        expected, expected_ratings, predictions = self.expected, self.get_expected_ratings(), []
        for r in (client for pair in self.clients for client in pair):
            info = r.info()
            assert {id: r.user(id).name for id in expected.names} == expected.names
            assert (info.people, info.films) == (len(expected.names), len(expected.movie_ids))
            for read, table in ((r.ratings, expected_ratings), (r.marks, expected.marks)):
                assert {(id, key): value for id in expected.names for key, value in read(id).items()} == table
            assert (info.ratings, len(r.history(999))) == (len(expected_ratings), len(self.undo_stack))
            predictions.append(r.predict(1, sorted(expected.movie_ids), "baseline"))
        assert predictions == [pytest.approx(predictions[0])] * 4


def test_both_stores_match_the_model(mongodb_uri):
    store_options = [{"home": "sqlite"}, {"home": "mongodb", "mongodb": mongodb_uri}]
    limits = settings(max_examples=200 if LONG else 6, stateful_step_count=30)
    run_state_machine_as_test(lambda: StoreMachine(store_options), settings=limits)
