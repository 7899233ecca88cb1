import zipfile

import numpy as np
import pytest

from recommendare import limits
from recommendare.errors import CancelledError, FormatError, LimitError
from recommendare.io import read_dataset
from tests.support.movielens import RATINGS, write_ml_1m, write_ml_100k, write_ml_latest, zip_directory


def list_ratings(dataset):
    """Return (user id, movie id, rating) triples."""
    ratings = dataset.ratings
    user_ids = np.repeat(dataset.users.ids, np.diff(ratings.indptr))
    return list(zip(user_ids, dataset.movies.ids[ratings.movie_indices], ratings.values, strict=True))


@pytest.mark.parametrize("write", [write_ml_100k, write_ml_1m, write_ml_latest])
def test_layout_is_read_from_directory_zip_file_and_parent(write, tmp_path):
    directory = write(tmp_path / "outer" / "mine")
    ratings_file = next(
        path for path in directory.iterdir() if path.stem == "ratings" or path.name == "u.data"
    )
    archive = zip_directory(directory)
    with zipfile.ZipFile(archive, "a") as members:
        members.writestr("__MACOSX/mine/ratings.csv", b"\0")
    for path, name in [
        (directory, "mine"),
        (archive, "mine"),
        (ratings_file, "mine"),
        (directory.parent, "outer"),
    ]:
        dataset = read_dataset(path)
        assert (dataset.metadata.name, dataset.metadata.scale.top, list_ratings(dataset)) == (
            name,
            5,
            RATINGS,
        )
    assert dataset.movies.titles.tolist()[1:4] == ["The Matrix", "Les Misérables", "Seven"]
    assert dataset.movies.genres.sum(axis=1).tolist() == [2, 2, 1, 2, 0, 2]


@pytest.mark.parametrize("write", [write_ml_100k, write_ml_1m])
def test_user_attributes_are_read(write, tmp_path):
    dataset = read_dataset(write(tmp_path / "set"))
    assert dataset.users.ages.tolist() == [25, 35, 18, 56]
    assert dataset.users.zip_codes.tolist()[:2] == ["02139", "T8H1N"]
    assert dataset.metadata.occupations == ["artist", "programmer", "retired", "writer"]


def test_links_and_tags_are_read(tmp_path):
    dataset = read_dataset(write_ml_latest(tmp_path / "set"))
    assert (dataset.movies.imdb_ids[1], dataset.movies.tmdb_ids[1]) == (1002, 2002)
    assert dataset.tags.names.tolist() == ["fun, warm", "pixar"]
    assert dataset.tags.counts.tolist() == [1, 2]


def test_folds_are_kept_only_if_they_partition_the_ratings(tmp_path):
    directory = write_ml_100k(tmp_path / "set")
    assert read_dataset(directory).ratings.folds.tolist() == [1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 1, 2]
    (directory / "u2.test").write_bytes((directory / "u1.test").read_bytes())
    dataset = read_dataset(directory)
    assert dataset.ratings.folds is None
    assert "folds are not used" in dataset.metadata.notes[0]


@pytest.mark.parametrize(
    ("write", "name", "corrupt", "message"),
    [
        (write_ml_100k, "u.data", lambda data: b"", "u.data: the file is empty"),
        (write_ml_100k, "u.data", lambda data: data[:-4], "u.data, line 12: the file is cut off"),
        (write_ml_100k, "u.data", lambda data: data[:-13], "u.data, line 12: expected 4 columns"),
        (write_ml_100k, "u.data", lambda data: data[:-16], "u.data: it is cut off.* 11 of the 12 ratings"),
        (
            write_ml_100k,
            "u.data",
            lambda data: data.replace(b"1\t2\t3", b"1\t2\t6"),
            "line 2: the rating 6 is outside",
        ),
        (
            write_ml_100k,
            "u.data",
            lambda data: data.replace(b"1\t2\t3", b"1\t2\tNaN"),
            "line 2: .*not a number",
        ),
        (write_ml_100k, "u.data", lambda data: data.replace(b"\t9", b"\t5\t9"), "line 1: expected 4 columns"),
        (write_ml_100k, "u.user", lambda data: data[:-3], "u.user, line 4: the file is cut off"),
        (write_ml_1m, "movies.dat", lambda data: data[:-3], "movies.dat, line 6: the file is cut off"),
        (
            write_ml_1m,
            "movies.dat",
            lambda data: data.replace(b"6::", b"7::"),
            "line 12: the movie id 6 is not in",
        ),
        (write_ml_1m, "movies.dat", lambda data: data.replace(b"6::", b"5::"), "line 6: .* listed twice"),
        (write_ml_latest, "ratings.csv", lambda data: data[:33], "ratings.csv: there are no ratings"),
    ],
)
def test_corrupt_file_error_names_the_line_and_cause(write, name, corrupt, message, tmp_path):
    file = write(tmp_path / "set") / name
    file.write_bytes(corrupt(file.read_bytes()))
    with pytest.raises(FormatError, match=message):
        read_dataset(file.parent)


def test_incomplete_or_ambiguous_source_is_rejected(tmp_path):
    archive = zip_directory(write_ml_1m(tmp_path / "a"))
    archive.write_bytes(archive.read_bytes()[:-40])
    write_ml_latest(tmp_path / "b")
    (write_ml_100k(tmp_path / "c") / "u.item").unlink()
    (tmp_path / "d").mkdir()
    for name, message in {
        "a.zip": "damaged or cut off",
        ".": "several data sets",
        "c": "u.item must be in the same directory",
        "d": "not a MovieLens data set",
        "e": "No such file",
    }.items():
        with pytest.raises(FormatError, match=message):
            read_dataset(tmp_path / name)


@pytest.mark.parametrize(
    "limit", ["MAX_FILE_BYTES", "MAX_UNPACKED_BYTES", "MAX_RATINGS", "MAX_MOVIES", "MAX_USERS"]
)
def test_exceeding_a_limit_raises_limit_error(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(LimitError, match="over the limit of 3"):
        read_dataset(zip_directory(write_ml_1m(tmp_path / "set")))


def test_progress_callback_can_cancel(tmp_path):
    def cancel(stage, done, total):
        if stage == "Reading ratings" and done:
            raise CancelledError

    with pytest.raises(CancelledError):
        read_dataset(write_ml_latest(tmp_path / "set"), cancel)


@pytest.mark.parametrize(
    ("name", "expected_counts"),
    [
        ("ml-100k", (943, 1682, 100_000, 18)),
        ("ml-1m.zip", (6040, 3883, 1_000_209, 18)),
        ("ml-latest-small", (610, 9742, 100_836, 19)),
    ],
)
def test_published_sets_have_expected_counts(test_data, name, expected_counts):
    metadata = read_dataset(test_data / name).metadata
    assert (
        metadata.user_count,
        metadata.movie_count,
        metadata.rating_count,
        len(metadata.genres),
        metadata.notes,
    ) == (
        *expected_counts,
        [],
    )


def test_ml_100k_matches_numpy_loadtxt(test_data):
    dataset = read_dataset(test_data / "ml-100k")
    rows = np.loadtxt(test_data / "ml-100k" / "u.data", int)
    assert list_ratings(dataset) == sorted(map(tuple, rows[:, :3].tolist()))
    assert np.bincount(dataset.ratings.folds).tolist() == [0] + [20_000] * 5
