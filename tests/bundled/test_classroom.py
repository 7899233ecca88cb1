import numpy as np

from recommendare.io import BUNDLED_DATASETS
from recommendare.records import Scale


def test_classroom_is_small_and_every_user_has_unrated_movies():
    classroom = BUNDLED_DATASETS["classroom"]()
    matrix = classroom.create_rating_matrix()
    assert (matrix.shape, matrix.nnz, classroom.metadata.generated) == ((6, 8), 30, True)
    assert classroom.metadata.scale == Scale(1, 5, 5)
    assert set(matrix.data.tolist()) == {1, 2, 3, 4, 5}
    assert np.diff(matrix.indptr).max() <= 6
    assert set(classroom.friendships.ravel().tolist()) == set(range(6))


def test_ratings_align_with_user_names_and_titles():
    classroom = BUNDLED_DATASETS["classroom"]()
    first_row = classroom.create_rating_matrix().toarray()[0]
    ratings = {classroom.movies.titles[index]: first_row[index] for index in np.flatnonzero(first_row)}
    assert classroom.users.names[0] == "Ana"
    assert ratings == {"Toy Story": 5, "The Matrix": 3, "Jaws": 2, "Titanic": 4}
