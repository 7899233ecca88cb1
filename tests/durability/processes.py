"""Child processes for the tests. Each is forked from a server that has done the imports, to start quickly."""

import os
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context

from recommendare import Recommendare

_context = get_context("forkserver")
_context.set_forkserver_preload(
    [
        "pymongo",
        "pytest",
        "recommendare.facade",
        "recommendare.io.datasets",
        "recommendare.io.histories.reader",
        "recommendare.storage.backups",
        "recommendare.storage.loading",
        "recommendare.storage.user_migration",
        "scipy.linalg",
    ]
)
_EDITS_PER_ROUND = 5


@contextmanager
def run_process(target, *arguments):
    """Run `target(pipe, *arguments)`. Yields the process and the other end of the pipe, and then kills it."""
    parent_pipe, child_pipe = _context.Pipe()
    child = _context.Process(
        target=_run_with_environment, args=(dict(os.environ), target, child_pipe, *arguments)
    )
    with parent_pipe:
        with child_pipe:
            child.start()
        try:
            yield child, parent_pipe
        finally:
            child.kill()
            child.join()


def iter_messages(pipe):
    """Yield messages until the other end is closed."""
    while True:
        assert pipe.poll(300), "The child process sent nothing for 300 s."
        try:
            yield pipe.recv()
        except EOFError, ConnectionError:
            return


def assert_no_write_is_lost(r, writer_count, edit_count, inject_fault=None):
    """Have each of several processes make `edit_count` edits. `inject_fault` is called while they run."""
    r.load("classroom", prepare=False)
    initial_ratings = r.ratings(1)
    with ExitStack() as stack:
        pipes = [
            stack.enter_context(run_process(_write_edits, index, edit_count))[1]
            for index in range(writer_count)
        ]
        streams = [iter_messages(pipe) for pipe in pipes]
        assert [next(stream) for stream in streams] == ["ready"] * writer_count
        for pipe in pipes:
            pipe.send("start")
        confirmed = [next(streams[0])]
        if inject_fault:
            inject_fault()
        confirmed += [message for stream in streams for message in stream]
    _, user_ids, movie_ids, _ = zip(*confirmed, strict=True)
    assert len(r.history(10**6)) == writer_count * edit_count
    assert len(set(user_ids)) == len(set(movie_ids)) == writer_count * edit_count / _EDITS_PER_ROUND
    for name, user_id, movie_id, rating in confirmed:
        assert r.user(user_id).name == r.movie(movie_id).title == name
        assert r.ratings(user_id) == {movie_id: rating}
    assert r.ratings(1) == initial_ratings | dict.fromkeys(movie_ids, 2)
    assert r.marks(1) == dict.fromkeys(movie_ids, "watchlist")


def _write_edits(pipe, writer_index, edit_count):
    # With MongoDB each writer has its own home, as on a separate machine.
    home = f"machine-{writer_index}" if "RECOMMENDARE_MONGODB_URI" in os.environ else None
    with Recommendare(home=home) as r:
        pipe.send("ready")
        pipe.recv()
        for round_index in range(edit_count // _EDITS_PER_ROUND):
            name, rating = f"{writer_index}-{round_index}", round_index % 5 + 1
            user_id, movie_id = r.register_user({"name": name}), r.add_movie({"title": name})
            r.user_rate_movie(user_id, movie_id, rating)
            # All writers also edit one shared user, where a lost update would show.
            r.user_rate_movie(1, movie_id, 2)
            r.mark_movie(1, movie_id, "watchlist")
            pipe.send((name, user_id, movie_id, rating))


def _run_with_environment(environment, target, *arguments):
    os.environ.clear()
    os.environ.update(environment)
    target(*arguments)
