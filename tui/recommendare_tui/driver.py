"""Terminal I/O and signals on POSIX.

Textual's driver is changed to survive a hangup and to keep a key that closely follows Escape.
"""

import asyncio
import codecs
import logging
import os
import re
import select
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO, cast

from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
# Lets the input thread read the keys that were typed before a signal.
_INPUT_GRACE_SECONDS = 0.2
_ESC = "\x1b"
# In the kitty keyboard protocol, which the parser always accepts, ESC and this are the Escape key.
_ESCAPE_KEY_SUFFIX = "[27u"
# Not before `[` or `O`, which start sequences. ESC with `b`, `f` or DEL edits words, and may auto-repeat.
_ESCAPE_BEFORE_KEY = re.compile(r"\x1b(?=[^\[Obf\x7f\x1b])")


async def run_with_signal_handlers(app: App[Any], request_quit: Callable[[], object]) -> int | None:
    """Run `app`, calling `request_quit` on SIGTERM, SIGHUP or SIGINT. Return the first signal, if any."""
    loop = asyncio.get_running_loop()
    received: list[int] = []

    def handle_signal(signal_number: signal.Signals) -> None:
        logger.info("Received %s", signal_number.name)
        received.append(signal_number)
        loop.call_later(_INPUT_GRACE_SECONDS, request_quit)

    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(signal_number) is not signal.SIG_IGN:
            loop.add_signal_handler(signal_number, handle_signal, signal_number)
    if app.driver_class is LinuxDriver:
        app.driver_class = PosixDriver
    await app.run_async()
    return received[0] if received else None


class InputParser:
    """Parses terminal input into events.

    Textual reads Escape and any key within 100 ms as Alt and that key, which loses both. A terminal writes
    Alt and a key as two bytes at once, so only a read of exactly that is taken for Alt.
    """

    def __init__(self) -> None:
        self._parser = XTermParser()
        self._is_escape_pending = False

    def feed(self, text: str) -> list[Message]:
        """Return the events that one read from the terminal completes."""
        if not text:
            return []
        if len(text) > 2:
            text = _ESCAPE_BEFORE_KEY.sub(_ESC + _ESCAPE_KEY_SUFFIX, text)
        if self._is_escape_pending and text[0] not in "[O":
            text = _ESCAPE_KEY_SUFFIX + text
        self._is_escape_pending = text.endswith(_ESC)
        return list(self._parser.feed(text))

    def tick(self) -> list[Message]:
        """Return the keys of an incomplete sequence that has timed out."""
        if messages := list(self._parser.tick()):
            self._is_escape_pending = False
        return messages


class _HangupTolerantOutput:
    """Textual's writer thread dies on EIO, and the app then blocks for ever on that thread's full queue."""

    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


class PosixDriver(LinuxDriver):
    """Reads input through `InputParser`, and turns the loss of the terminal into SIGHUP."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._file = cast(Any, _HangupTolerantOutput(cast(TextIO, self._file)))

    def run_input_thread(self) -> None:
        parser, decoder = InputParser(), codecs.getincrementaldecoder("utf-8")("replace")
        while not self.exit_event.is_set():
            messages = []
            if select.select([self.fileno], [], [], _POLL_SECONDS)[0]:
                data = b""
                with suppress(OSError):
                    data = os.read(self.fileno, 4096)
                if not data:
                    # The kernel signals only the session leader, which may not pass the hangup on.
                    if self.input_tty:
                        os.kill(os.getpid(), signal.SIGHUP)
                    return
                messages = parser.feed(decoder.decode(data))
            for message in messages + parser.tick():
                self.process_message(message)
