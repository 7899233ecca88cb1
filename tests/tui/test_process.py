"""The app as a process on a pseudo-terminal: signals, exit statuses and the log file."""

import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from recommendare.logs import get_log_path
from tests.support.libraries import get_movie_ids

termios = pytest.importorskip("termios")

TIMEOUT_SECONDS = 60
MAIN_PROGRAM = """
from recommendare_tui.launch import main
main()
"""
FAILING_PROGRAM = f"""
from recommendare import Recommendare
def recommend(*args, **kwargs):
    raise RuntimeError("No route to mongodb://sam:hunter2@127.0.0.1/")
Recommendare.recommend = recommend
{MAIN_PROGRAM}
"""
# The terminal is the controlling one, and a search blocks until SIGUSR1.
BLOCKED_SEARCH_PROGRAM = """
import fcntl, signal, sys, termios, threading
from recommendare import Recommendare
from recommendare_tui.app import RecommendareApp
from recommendare_tui.launch import run_in_terminal

fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
gate, search_movies = threading.Event(), Recommendare.search_movies
signal.signal(signal.SIGUSR1, lambda *_: gate.set())
Recommendare.search_movies = lambda *args, **kwargs: gate.wait() and search_movies(*args, **kwargs)
app = RecommendareApp(user=sys.argv[1])
app.input_queue.status_delay, app.input_queue.interrupt_timeout = 0, 3600
sys.exit(run_in_terminal(app))
"""


class AppProcess:
    def __init__(self, program, arguments):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (24, 80))
        self.initial_attributes = termios.tcgetattr(self.slave)
        self.process = subprocess.Popen(
            [sys.executable, "-c", program, *arguments],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
        )

    def read_until(self, text):
        output = b""
        while text not in output:
            assert select.select([self.master], [], [], TIMEOUT_SECONDS)[0], output[-2000:]
            output += os.read(self.master, 1 << 16)
        return output


@contextmanager
def start_app_process(program, *arguments):
    app = AppProcess(program, arguments)
    try:
        yield app
    finally:
        app.process.kill()
        app.process.wait()
        for descriptor in (app.master, app.slave):
            if descriptor is not None:
                with suppress(OSError):
                    os.close(descriptor)


@pytest.fixture
def app_with_queued_rating(demo, user_id):
    """Two picks are rated, and a third rating is queued behind a search."""
    expected = dict(zip(get_movie_ids(demo.recommend(user_id, 20))[1:3], (5, 4), strict=True))
    expected[demo.find_movie("My Neighbor Totoro").id] = 2
    with start_app_process(BLOCKED_SEARCH_PROGRAM, str(user_id)) as app:
        app.read_until(b" predicted")
        os.write(app.master, b"\x1b[B54/totoro\r2")
        app.read_until(b"with 1 key queued")
        yield app, expected


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_signal_saves_ratings_and_restores_terminal(demo, user_id, app_with_queued_rating, signal_number):
    app, expected = app_with_queued_rating
    app.process.send_signal(signal_number)
    app.read_until(b"with 2 keys queued")
    app.process.send_signal(signal.SIGUSR1)
    output = app.read_until(b"\x1b[?25h")
    assert app.process.wait(TIMEOUT_SECONDS) == 128 + signal_number
    for disabled_mode in (b"1049", b"1000", b"2004"):  # Alternate screen, mouse, bracketed paste.
        assert b"\x1b[?" + disabled_mode + b"l" in output
    assert termios.tcgetattr(app.master) == app.initial_attributes
    assert demo.ratings(user_id) == expected


def test_terminal_hangup_saves_ratings(demo, user_id, app_with_queued_rating):
    app, expected = app_with_queued_rating
    os.close(app.master)
    app.master = None
    app.process.send_signal(signal.SIGUSR1)
    assert app.process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGHUP
    assert demo.ratings(user_id) == expected


@pytest.mark.parametrize("flags", [[], ["--verbose"]])
def test_log_file_has_debug_records_only_with_verbose(demo, flags):
    with start_app_process(MAIN_PROGRAM, "--user", "1", *flags) as app:
        app.read_until(b" predicted")
        os.write(app.master, b"q")
        app.read_until(str(get_log_path()).encode() if flags else b"\x1b[?25h")
        assert app.process.wait(TIMEOUT_SECONDS) == 0
    log = get_log_path().read_text(encoding="utf-8")
    assert "Exited with status 0" in log
    assert (" DEBUG " in log) == bool(flags)


def test_unexpected_error_is_logged_without_secrets(demo):
    with start_app_process(FAILING_PROGRAM, "--user", "1", "--verbose") as app:
        assert b"RuntimeError" in app.read_until(b"The log is in")
        assert app.process.wait(TIMEOUT_SECONDS) == 1
    log = get_log_path().read_text(encoding="utf-8")
    assert (
        "Unexpected error" in log and "in recommend" in log and "RuntimeError: No route to mongodb://" in log
    )
    assert "hunter2" not in log


def test_password_of_invalid_uri_is_not_logged():
    with start_app_process(
        MAIN_PROGRAM, "--mongodb", "mongodb://sam:hunter2@127.0.0.1:x/", "--verbose"
    ) as app:
        assert b"hunter2" not in app.read_until(b"The log is in")
        assert app.process.wait(TIMEOUT_SECONDS) == 1
    log = get_log_path().read_text(encoding="utf-8")
    assert "Start-up failed" in log
    assert "hunter2" not in log
