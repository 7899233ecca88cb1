"""Bytes from the terminal become the keys that were pressed."""

import pytest

pytest.importorskip("termios")

from recommendare_tui.driver import InputParser


@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        (["\x1b", "4", "5"], ["escape", "4", "5"]),
        (["m\x1b4\x1b/\x1b\r"], ["m", "escape", "4", "escape", "slash", "escape", "enter"]),
        (["\x1b", "\x1b[B"], ["escape", "down"]),
        (["\x1b", "[B", "\x1bOP", "\x1b[", "3~"], ["down", "f1", "delete"]),
        (["\x1bb\x1bb"], ["ctrl+left", "ctrl+left"]),
    ],
)
def test_escape_is_distinguished_from_alt_and_sequences(reads, expected):
    parser = InputParser()
    keys = [event.key for text in reads for event in parser.feed(text)]
    assert keys == expected


@pytest.mark.parametrize(("text", "expected"), [("\x1bm", "alt+m"), ("\x1b", "escape")])
def test_key_after_sequence_timeout_is_parsed_separately(monkeypatch, text, expected):
    monkeypatch.setattr("textual.constants.ESCAPE_DELAY", 0)
    parser = InputParser()
    assert [event.key for event in parser.feed(text) + parser.tick() + parser.feed("4")] == [expected, "4"]
