"""The private MongoDB server: finding or installing `mongod`, and running it.

It listens on a Unix socket in an owner-only directory, and on no port.
"""

import hashlib
import json
import logging
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Self
from urllib.parse import quote
lazy import fcntl

from filelock import FileLock, Timeout

from recommendare.config import find_directories
from recommendare.errors import DownloadError, StoreError
from recommendare.files import expand_path, make_private_directory, translate_os_errors
from recommendare.progress import Progress, ignore_progress

logger = logging.getLogger(__name__)

type Endpoint = Path | tuple[str, int]
"""The path of a Unix socket, or a host and port."""

_START_STAGE = "Starting MongoDB"
_START_TIMEOUT_SECONDS = 120.0
_STOP_TIMEOUT_SECONDS = 30.0
# The limit is 107 bytes on Linux and 103 on macOS.
_MAX_SOCKET_PATH_BYTES = 100
# By default the cache grows to half of the machine's memory, and diagnostic data to 200 MB of disk.
_MONGOD_OPTIONS = (
    "--nounixsocket",
    "--quiet",
    "--wiredTigerCacheSizeGB=0.5",
    "--setParameter=diagnosticDataCollectionEnabled=false",
)
# Terminates the server when its stdin closes, which happens however this process ends. Unlike Linux's
# parent-death signal, this also works on macOS, and does not fire when only the starting thread ends.
_WATCHDOG_SCRIPT = 'read line || kill "$0"'

# MongoDB 8 is reported to fail on some recent Linux kernels.
_MONGODB_VERSION = "7.0"
_INSTALL_STAGE = f"Installing MongoDB {_MONGODB_VERSION} from conda-forge"
_POLL_INTERVAL_SECONDS = 0.2

# py-rattler, the conda client, is large and needed once. So it is not a dependency: it is installed into a
# temporary virtual environment, which runs this script in its working directory.
_RATTLER_REQUIREMENT = "py-rattler~=0.30.2"
_RATTLER_SCRIPT = f"""
import asyncio, os
from pathlib import Path
from rattler import Gateway, VirtualPackage, install, solve

async def install_mongodb(directory):
    packages = await solve(
        ["conda-forge"],
        ["mongodb {_MONGODB_VERSION}.*"],
        gateway=Gateway(cache_dir=directory / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(packages, directory / "prefix", cache_dir=directory / "packages", show_progress=False)

# os._exit skips the interpreter's shutdown, during which py-rattler often crashes.
try:
    asyncio.run(install_mongodb(Path.cwd()))
except Exception as error:
    print(error, flush=True)
    os._exit(1)
os._exit(0)
"""


@contextmanager
def run_private_mongod(
    directory: Path, progress: Progress = ignore_progress, *, program: Path | None = None
) -> Iterator[str]:
    """Run a server with its files in `directory`, or reuse the one running there, and yield its URI.

    The URI depends only on `directory`. `program` defaults to the result of `find_program`.

    Raises:
        DownloadError: MongoDB is not installed, and installing it failed.
        StoreError: The server did not start.
    """
    if sys.platform == "win32":
        raise StoreError("The private MongoDB needs Unix sockets. On Windows, use WSL or your own server.")
    directory = make_private_directory(expand_path(directory).resolve())
    with ExitStack() as stack:
        with translate_os_errors(f"start MongoDB in {directory}"):
            socket_path = _choose_socket_path(directory)
            data_directory = directory / "data"
            _enforce_private_directory(socket_path.parent)
            _enforce_private_directory(data_directory)
            with _hold_file_lock(directory / "start.lock", progress, _START_STAGE):
                if not _is_running(data_directory, socket_path, progress):
                    program = program or find_program("mongod", progress)
                    options = (f"--dbpath={data_directory}", f"--bind_ip={socket_path}", *_MONGOD_OPTIONS)
                    server = stack.enter_context(ServerProcess([program, *options], directory / "mongod.log"))
                    server.wait_until_listening(socket_path, progress)
        yield f"mongodb://{quote(str(socket_path), safe='')}"


def is_listening(endpoint: Endpoint) -> bool:
    with socket.socket(socket.AF_UNIX if isinstance(endpoint, Path) else socket.AF_INET) as probe:
        probe.settimeout(1)
        return probe.connect_ex(str(endpoint) if isinstance(endpoint, Path) else endpoint) == 0


class ServerProcess:
    """A `mongod` or `mongos` subprocess that starts on construction, and does not outlive this process."""

    def __init__(self, command: Sequence[str | Path], log_path: Path) -> None:
        self._log_path = log_path
        with translate_os_errors(f"start {command[0]}"), log_path.open("wb") as log:
            self._server = _spawn_process(command, log)
            self.pid = self._server.pid
            watchdog_command = ["/bin/sh", "-c", _WATCHDOG_SCRIPT, str(self.pid)]
            self._watchdog = _spawn_process(watchdog_command, log, stdin=subprocess.PIPE)
        logger.info("Started %s (pid %d), logging to %s", command[0], self.pid, log_path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def wait_until_listening(self, endpoint: Endpoint, progress: Progress = ignore_progress) -> None:
        """Block until `endpoint` accepts connections. Raise `StoreError` if the server exits or times out."""
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while not is_listening(endpoint):
            if self._server.poll() is not None:
                cause = self._read_failure_cause()
                raise StoreError(f"MongoDB did not start: {cause}. Its log is {self._log_path}.")
            if time.monotonic() > deadline:
                raise StoreError(
                    f"MongoDB did not start in {_START_TIMEOUT_SECONDS:.0f} s. Its log is {self._log_path}."
                )
            progress(_START_STAGE, 0, 0)
            time.sleep(0.03)

    def stop(self) -> None:
        """Request a clean shutdown, then kill the server if that times out. Its journal makes that safe."""
        self._server.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._server.wait(_STOP_TIMEOUT_SECONDS)
        self.kill()

    def kill(self) -> None:
        self._server.kill()
        # Leaving the block closes the pipe and reaps the watchdog.
        with self._watchdog:
            self._watchdog.kill()
        self._server.wait()

    def _read_failure_cause(self) -> str:
        """Return the first error in the log, which is JSON lines once the options have been parsed."""
        for line in filter(None, self._log_path.read_text(errors="replace").splitlines()):
            try:
                entry = json.loads(line)
                if entry["s"] in ("E", "F"):
                    attributes = json.dumps(entry["attr"]) if entry.get("attr") else ""
                    return f"{entry['msg']} {attributes}"[:400].rstrip(". ")
            except ValueError, KeyError, TypeError:
                return line[:400].rstrip(".")
        if self._server.returncode == -signal.SIGILL:
            return "this processor lacks instructions that it needs (AVX, or ARMv8.2)"
        return f"it exited with status {self._server.returncode}"


def _spawn_process(
    command: Sequence[str | Path], log: IO[bytes], stdin: int = subprocess.DEVNULL, cwd: Path | None = None
) -> subprocess.Popen[bytes]:
    # A new session keeps Ctrl-C from reaching the child before this process has shut down in order.
    return subprocess.Popen(command, stdin=stdin, stdout=log, stderr=log, cwd=cwd, start_new_session=True)


def _choose_socket_path(directory: Path) -> Path:
    path = directory / "run" / "mongod.sock"
    # mongod splits --bind_ip at commas.
    if len(bytes(path)) <= _MAX_SOCKET_PATH_BYTES and "," not in str(path):
        return path
    # Not TMPDIR, which can be long too, and can differ between logins.
    digest = hashlib.sha256(bytes(directory)).hexdigest()[:24]
    return Path(f"/tmp/recommendare-{os.getuid()}/{digest}.sock")


def _enforce_private_directory(path: Path) -> None:
    """The server has no authentication, so its directories must belong to this user and have mode 0700."""
    path.mkdir(mode=0o700, exist_ok=True)
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid():
        path.chmod(0o700)
        # Some file systems ignore chmod.
        if not path.stat().st_mode & 0o077:
            return
    raise StoreError(f"Cannot start a private MongoDB: {path} must be a directory that only you can open.")


def _is_running(data_directory: Path, socket_path: Path, progress: Progress) -> bool:
    """Return whether a server is listening, after waiting for one that is still starting or stopping."""
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    while not is_listening(socket_path):
        if not _is_locked(data_directory / "mongod.lock"):
            return False
        if time.monotonic() > deadline:
            raise StoreError(
                f"Another mongod is using {data_directory}, but is not listening at {socket_path}. Stop it."
            )
        progress(_START_STAGE, 0, 0)
        time.sleep(0.05)
    return True


def _is_locked(path: Path) -> bool:
    try:
        with suppress(FileNotFoundError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def find_program(
    name: str = "mongod", progress: Progress = ignore_progress, cache: Path | None = None
) -> Path:
    """Return the path of `mongod` or `mongos`: on PATH, or else installed from conda-forge into `cache`."""
    if path := shutil.which(name):
        return Path(path).absolute()
    prefix = (cache or find_directories().cache) / f"mongodb-{_MONGODB_VERSION}"
    if not prefix.exists():
        make_private_directory(prefix.parent)
        with (
            translate_os_errors(f"install MongoDB in {prefix}"),
            _hold_file_lock(Path(f"{prefix}.lock"), progress, _INSTALL_STAGE),
        ):
            # Another process may have installed it while this one waited for the lock.
            if not prefix.exists():
                _install_mongodb(prefix, progress)
    return prefix / "bin" / name


@contextmanager
def _hold_file_lock(path: Path, progress: Progress, stage: str) -> Iterator[None]:
    """Hold an inter-process lock. While waiting, report `stage` to `progress`, which can cancel the wait."""
    lock = FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_POLL_INTERVAL_SECONDS, poll_interval=0.02)
        except Timeout:
            progress(stage, 0, 0)
    try:
        yield
    finally:
        lock.release()


def _install_mongodb(prefix: Path, progress: Progress) -> None:
    logger.info("Installing MongoDB %s in %s", _MONGODB_VERSION, prefix)
    temp_prefix = f"{prefix.name}-draft-"
    for orphan in prefix.parent.glob(f"{temp_prefix}*"):
        shutil.rmtree(orphan, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        dir=prefix.parent, prefix=temp_prefix, ignore_cleanup_errors=True
    ) as name:
        directory = Path(name).absolute()
        python = str(directory / "venv" / "bin" / "python")
        for command in (
            [sys.executable, "-I", "-m", "venv", "venv"],
            [python, "-I", "-m", "pip", "install", "--quiet", "--only-binary=:all:", _RATTLER_REQUIREMENT],
            [python, "-I", "-c", _RATTLER_SCRIPT],
        ):
            _run_install_step(command, directory, progress)
        # The executables find their libraries through relative paths, so the prefix can be moved.
        (directory / "prefix").rename(prefix)


def _run_install_step(command: Sequence[str | Path], directory: Path, progress: Progress) -> None:
    log_path = directory / "output"
    with log_path.open("wb") as log:
        process = _spawn_process(command, log, cwd=directory)
    try:
        while process.returncode is None:
            progress(_INSTALL_STAGE, 0, 0)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_INTERVAL_SECONDS)
    finally:
        if process.poll() is None:
            # The whole group, because venv runs pip in a subprocess.
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if process.returncode:
        cause = " ".join(log_path.read_text(errors="replace").split())[-300:] or "the installer was stopped"
        raise DownloadError(
            f"Cannot install MongoDB from conda-forge: {cause.rstrip('.')}. "
            "Check the connection, or install MongoDB yourself so that mongod is on PATH."
        )
