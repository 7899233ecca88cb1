"""Input files, in a directory or a zip, and their text as chunks of UTF-8. Nothing is extracted to disk."""

import codecs
import gzip
import json
import logging
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO, Any

lazy import charset_normalizer

from recommendare import limits
from recommendare.errors import FormatError, LimitError, OptionRequiredError
from recommendare.progress import Progress, ignore_progress
from recommendare.text import normalize_text

logger = logging.getLogger(__name__)

MAX_RECORD_BYTES = 4 * 2**20
_HEAD_BYTES = 2**16
_BINARY_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an Excel 97 workbook. Save it as CSV",
    b"PK\x03\x04": "a zip or a workbook. Unpack it, or save it as CSV",
    b"BZh91AY": "compressed with bzip2. Unpack it",
    b"\xfd7zXZ": "compressed with xz. Unpack it",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    b"Rar!\x1a": "a RAR archive. Unpack it",
    b"SQLite format": "a SQLite database. Export its table as CSV",
    b"%PDF-": "a PDF document, not a table",
}


class ParseError(FormatError):
    """A file's content is invalid. `label` identifies the file, and `line` the row if it is known."""

    def __init__(self, message: str, label: str = "", line: int | None = None) -> None:
        super().__init__(message)
        self.label, self.line = label, line


@dataclass(frozen=True)
class SourceFile:
    """A file on disk, a zip member or an in-memory buffer.

    Messages call it `label`, and each of its rows a `row_noun`. `size` is in bytes, before gzip
    decompression. `open` returns a new seekable stream, which is read `block_bytes` at a time.
    """

    label: str
    size: int
    open: Callable[[], IO[bytes]]
    row_noun: str = "line"
    block_bytes: int = 8 * 2**20

    @classmethod
    def from_path(cls, path: Path) -> SourceFile:
        label = normalize_text(str(path))
        with translate_read_errors(label):
            size = path.stat().st_size
        if not path.is_file():
            raise FormatError(f"{label} is not a regular file.")
        return cls(label, size, lambda: path.open("rb"))

    @classmethod
    def from_bytes(cls, label: str, content: bytes) -> SourceFile:
        return cls(label, len(content), lambda: BytesIO(content))

    def starts_with(self, *signatures: bytes) -> bool:
        with translate_read_errors(self.label), self.open() as stream:
            return stream.read(max(map(len, signatures))).startswith(signatures)

    def format_location(self, line: int | None = None) -> str:
        return f"{self.label}, {self.row_noun} {line}" if line else self.label

    def create_error(self, problem: str, line: int | None = None) -> ParseError:
        return ParseError(f"{self.format_location(line)}: {problem}", self.label, line)

    def wrap_error(self, problem: str, cause: BaseException) -> ParseError:
        """Return the error for a failure in a third-party parser."""
        return self.create_error(f"{problem}: {normalize_text(str(cause))[:200]}")

    def create_option_error(
        self, problem: str, option: str, choices: Iterable[str] = (), line: int | None = None
    ) -> OptionRequiredError:
        """Return the error for an ambiguity that `option` resolves. Interfaces add how to set the option."""
        return OptionRequiredError(f"{self.format_location(line)}: {problem}", option, choices)

    def create_field_length_error(self, column: str, line: int) -> LimitError:
        problem = f"the {column} is over the limit of {limits.MAX_FIELD_LENGTH:,} characters."
        return LimitError(f"{self.format_location(line)}: {problem}")


type Listing = dict[PurePosixPath, SourceFile]
"""Files by their lower-case path within a directory or zip."""


@contextmanager
def translate_read_errors(label: str) -> Iterator[None]:
    """Re-raise I/O and decompression errors as `FormatError`."""
    try:
        yield
    except NotImplementedError as error:
        message = f"{label} cannot be unpacked here: {error}. Unpack it first."
    except (zipfile.BadZipFile, zlib.error, LZMAError, EOFError, UnicodeError) as error:
        message = f"{label} is damaged or cut off: {error}."
    except OSError as error:
        message = f"Cannot read {label}: {error.strerror or error}."
    else:
        return
    raise FormatError(normalize_text(message)) from None


def read_optional[T](name: str, read: Callable[[], T], notes: list[str]) -> T | None:
    """Return `read()`. If the optional file `name` is unreadable, append a note and return None."""
    try:
        return read()
    except OptionRequiredError:
        raise
    except (FormatError, LimitError) as error:
        logger.info("Skipping the optional file %s: %s", name, error)
        notes.append(f"{name} is not used. {error}")
        return None


def is_zip(path: Path) -> bool:
    """Test the signature. `zipfile.is_zipfile` reads the end, so it would miss a truncated zip."""
    return SourceFile.from_path(path).starts_with(b"PK\x03\x04", b"PK\x05\x06")


def list_directory(directory: Path, max_depth: int) -> Listing:
    """List the files in `directory` and up to `max_depth` levels below it."""
    with translate_read_errors(str(directory)):
        next(directory.iterdir(), None)  # Raises for an unreadable directory, which glob would ignore.
        paths = sorted(path for depth in range(max_depth + 1) for path in directory.glob("*/" * depth + "*"))
        return {
            key: SourceFile.from_path(path)
            for path in paths
            if not _is_macos_metadata(key := _normalize_path(path.relative_to(directory).as_posix()))
            and path.is_file()
        }


@contextmanager
def open_zip(path: Path) -> Iterator[Listing]:
    """Yield the members of a zip, which are readable until the block exits."""
    file = SourceFile.from_path(path)
    limits.check_limit(limits.MAX_FILE_BYTES, file.size, f"bytes in {normalize_text(path.name)}")
    with translate_read_errors(file.label):
        archive = zipfile.ZipFile(path)
    with archive:
        members = [info for info in archive.infolist() if info.filename and not info.is_dir()]
        members = [info for info in members if not _is_macos_metadata(_normalize_path(info.filename))]
        # zipfile never yields more than a member declares, so the declared sizes can be trusted.
        unpacked_size = sum(info.file_size for info in members)
        limits.check_limit(limits.MAX_UNPACKED_BYTES, unpacked_size, "unpacked bytes")
        if any(info.flag_bits & 1 for info in members):
            raise FormatError(f"{file.label} needs a password. Unpack it and load the directory.")
        yield {
            _normalize_path(info.filename): SourceFile(
                normalize_text(f"{info.filename} in {path}"), info.file_size, partial(archive.open, info)
            )
            for info in members
        }


def _normalize_path(path: str) -> PurePosixPath:
    return PurePosixPath(path.replace("\\", "/").lower())


def _is_macos_metadata(path: PurePosixPath) -> bool:
    return any(part == "__macosx" or part.startswith(("._", ".ds_store")) for part in path.parts)


def iter_text_chunks(
    file: SourceFile, progress: Progress = ignore_progress, stage: str = "Reading"
) -> Generator[bytes]:
    """Yield the decompressed text as UTF-8, in chunks of whole lines that end with a line feed.

    A last line without a line ending is yielded as a chunk of its own.
    """
    limits.check_limit(limits.MAX_FILE_BYTES, file.size, f"bytes in {file.label}")
    partial_line = b""
    for block in _transcode_to_utf8(file, _iter_blocks(file, progress, stage)):
        # A final carriage return is held back, since the next block may start with its line feed.
        end = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1
        if end:
            yield _normalize_newlines(b"".join((partial_line, memoryview(block)[:end])))
            partial_line = b""
        partial_line += block[end:]
        if len(partial_line) > MAX_RECORD_BYTES:
            raise LimitError(f"{file.label} has a line of over {MAX_RECORD_BYTES:,} bytes. Is it a table?")
    if partial_line:
        yield _normalize_newlines(partial_line)


def read_head(file: SourceFile) -> tuple[bytes, bool]:
    """Return the first whole lines, for format detection, and whether they are the entire file."""
    head = b""
    with closing(iter_text_chunks(replace(file, block_bytes=_HEAD_BYTES))) as chunks:
        for chunk in chunks:
            head += chunk
            if len(head) > _HEAD_BYTES // 2:
                return head, False
    return head, True


def read_text(
    file: SourceFile, max_bytes: int, content_name: str, progress: Progress = ignore_progress
) -> bytes:
    """Return the entire text as UTF-8. Above `max_bytes`, raise a `LimitError` that names `content_name`."""
    buffer = BytesIO()
    for chunk in iter_text_chunks(file, progress):
        buffer.write(chunk)
        limits.check_limit(max_bytes, buffer.tell(), f"bytes of {content_name} in {file.label}")
    return buffer.getvalue()


def parse_json(file: SourceFile, text: bytes, first_line: int = 1) -> Any:
    """Parse `text`, which starts at `first_line` of `file`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        unparsed = error.doc[error.pos :].strip()
        is_truncated = not unparsed or ("\n" not in unparsed and text.count(b"{") > text.count(b"}"))
        cause = "it is cut off" if is_truncated else error.msg.removesuffix(" at")
        raise file.create_error(f"it is not valid JSON: {cause}.", first_line + error.lineno - 1) from None
    except ValueError, RecursionError:
        problem = "its JSON is nested too deeply, or has a number with too many digits."
        raise file.create_error(problem, first_line) from None


def _normalize_newlines(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _iter_blocks(file: SourceFile, progress: Progress, stage: str) -> Iterator[bytes]:
    is_gzip = file.starts_with(b"\x1f\x8b")
    with translate_read_errors(file.label):
        raw_stream = file.open()
    with raw_stream:
        stream = gzip.GzipFile(fileobj=raw_stream) if is_gzip else raw_stream
        unpacked_size = 0
        while True:
            progress(stage, raw_stream.tell(), file.size)
            with translate_read_errors(file.label):
                block = _read_block(stream, file.block_bytes)
            if not block:
                return
            if not unpacked_size:
                _reject_binary_format(file, block)
            unpacked_size += len(block)
            limits.check_limit(limits.MAX_UNPACKED_BYTES, unpacked_size, f"unpacked bytes in {file.label}")
            yield block


def _read_block(stream: IO[bytes] | gzip.GzipFile, size: int) -> bytes:
    """Read on past `size` to an ASCII byte: encoding detection fails on a split character."""
    parts = [stream.read(size)]
    while parts[-1][-1:] > b"\x7f" and len(parts) < 4096:
        parts.append(stream.read(2))
    return b"".join(parts)


def _reject_binary_format(file: SourceFile, first_block: bytes) -> None:
    if first_block[257:262] == b"ustar":
        raise file.create_error("it is a tar archive. Unpack it.")
    for signature, description in _BINARY_SIGNATURES.items():
        if first_block.startswith(signature):
            raise file.create_error(f"it is {description}.")


def _transcode_to_utf8(file: SourceFile, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The first block with a non-ASCII byte determines the encoding."""
    decoder = None
    try:
        for block in blocks:
            if decoder or not block.isascii():
                decoder = decoder or codecs.getincrementaldecoder(_detect_encoding(file, block))()
                block = decoder.decode(block).replace("\ufeff", "").encode()
            if b"\0" in block:
                raise file.create_error("it is not text, or it is damaged. Save it as CSV in UTF-8.")
            yield block
    except UnicodeError:
        raise file.create_error("it mixes encodings. Save it as CSV in UTF-8.") from None
    if decoder and decoder.getstate()[0]:
        raise file.create_error("it ends in the middle of a character.")


def _detect_encoding(file: SourceFile, block: bytes) -> str:
    # The detector scores ids and codes as noise, so `threshold` is too high to reject any decoding.
    matches = charset_normalizer.from_bytes(
        block, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, preemptive_behaviour=False
    )
    if not matches:
        raise file.create_error("it is not text in UTF-8, UTF-16 or Windows-1252.")
    # Almost any bytes are valid Windows-1252, so it ranks last whatever its score.
    return min(matches, key=lambda match: match.encoding == "cp1252").encoding
