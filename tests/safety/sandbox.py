"""An audit hook that confines a fuzzing process to one directory and one server."""

import errno
import os
import sys
from pathlib import Path

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_MODIFYING_EVENTS = {"os.mkdir", "os.remove", "os.rmdir", "os.chmod", "os.truncate", "shutil.rmtree"}


def install_sandbox(directory, server_address):
    """Deny access outside `directory`, and connections to anything but `server_address`.

    Python's own files stay readable. An audit hook cannot be removed, so this lasts until the process exits.
    """
    writable = [Path(directory).resolve(), Path(os.devnull), Path("/dev/shm")]
    system_paths = [sys.prefix, sys.base_prefix, sys.pycache_prefix, *sys.path, "/proc", "/sys"]
    readable = writable + [Path(path).resolve() for path in system_paths if path]

    def check_path(path, roots):
        if not isinstance(path, int):
            real_path = Path(os.path.realpath(os.fsdecode(path or ".")))
            if not any(map(real_path.is_relative_to, roots)):
                raise PermissionError(errno.EACCES, "Permission denied", path)

    def check_event(event, arguments):
        if event == "open":
            check_path(arguments[0], writable if arguments[2] & _WRITE_FLAGS else readable)
        elif event in ("os.listdir", "os.scandir"):
            check_path(arguments[0], readable)
        elif event in _MODIFYING_EVENTS:
            check_path(arguments[0], writable)
        elif event == "os.rename":
            check_path(arguments[0], writable)
            check_path(arguments[1], writable)
        elif event == "socket.connect" and arguments[1] != server_address:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")

    sys.addaudithook(check_event)
