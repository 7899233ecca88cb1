"""A program on a pseudo-terminal. Latency runs from writing a key to reading the expected text."""

import os
import pty
import re
import select
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from benchmarks.speed.deployment import Deployment, wait_for_exit

_ROWS, _COLUMNS = 30, 120
_IDLE_SECONDS = 0.12
_TIMEOUT_SECONDS = 60
_READ_BYTES = 1 << 16
_CTRL_Q = "\x11"


class Terminal:
    """The master side of the pseudo-terminal. `peak_bytes` is set when the program has exited."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._start = descriptor, time.perf_counter()
        self._chunks: list[tuple[float, bytes]] = []
        self.peak_bytes = 0

    def send_keys(self, keys: str) -> None:
        self._chunks, self._start = [], time.perf_counter()
        os.write(self._descriptor, keys.encode())

    def wait_for_text(self, text: str) -> float:
        """Return the seconds from the last key, or from the launch, to the first output of `text`."""
        while not (times := self._find_output_times(text)):
            if not self._read_chunk(_TIMEOUT_SECONDS) or self._chunks[-1][0] > _TIMEOUT_SECONDS:
                raise TimeoutError(f"{text!r} was never drawn. The last output:\n{self._format_tail()}")
        return times[0]

    def wait_until_idle(self) -> None:
        while self._read_chunk(_IDLE_SECONDS):
            pass

    def time_keys(self, keys: str, expected: str, *, last: bool = False) -> float:
        """With `last`, time the last output of `expected`, which may be on screen already."""
        self.send_keys(keys)
        self.wait_for_text(expected)
        self.wait_until_idle()
        return self._find_output_times(expected)[-1 if last else 0]

    def _read_chunk(self, timeout: float) -> bool:
        if not select.select([self._descriptor], [], [], timeout)[0]:
            return False
        try:
            chunk = os.read(self._descriptor, _READ_BYTES)
        except OSError:
            raise EOFError(f"The program exited early:\n{self._format_tail()}") from None
        self._chunks.append((time.perf_counter() - self._start, chunk))
        return True

    def _format_tail(self) -> str:
        output = b"".join(chunk for _, chunk in self._chunks).decode(errors="replace")
        return re.sub(r"\x1b\[[\d;?<>]*\w", "", output)[-3000:]

    def _find_output_times(self, text: str) -> list[float]:
        expected, overlap, times = text.encode(), b"", []
        for seconds, chunk in self._chunks:
            if expected in overlap + chunk:
                times.append(seconds)
            overlap = (overlap + chunk)[1 - len(expected) :]
        return times


@contextmanager
def launch_in_terminal(deployment: Deployment, *command: object) -> Iterator[Terminal]:
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (_ROWS, _COLUMNS))
    terminal = Terminal(master)
    process = deployment.start_process(
        *command, stdin=slave, stdout=slave, stderr=slave, start_new_session=True
    )
    os.close(slave)
    try:
        yield terminal
        terminal.send_keys(_CTRL_Q)
        with suppress(OSError):
            while os.read(master, _READ_BYTES):
                pass
        terminal.peak_bytes = wait_for_exit(process)
    finally:
        process.kill()
        process.wait()
        os.close(master)
