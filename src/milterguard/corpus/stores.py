"""Reads whatever a PATH names. Raises `InputError`, naming the file, when that is not mail."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from milterguard.corpus.mbox import HEADER_LINE, split_mbox
from milterguard.errors import InputError
from milterguard.message.mime import MAX_MESSAGE_BYTES

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_SERVER_FILES = (".", "dovecot", "courier", "maildirfolder", "maildirsize", "subscriptions")
_BUFFER_BYTES = 16_384
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass(frozen=True, slots=True)
class StoredMail:
    source: str  # the file's path
    index: int | None  # its place in an mbox or its line in a table, from 1
    raw: bytes
    label: str | None = None
    collection: str = ""  # the subfolder of a labelled folder that it lies in
    is_report: bool = False  # known only from a report, and so no fair sample of the mail

    @property
    def place(self) -> str:
        return self.source if self.index is None else f"{self.source}#{self.index}"


class _NotMailError(InputError):
    pass


def is_maildir(folder: Path) -> bool:
    return (folder / "cur").is_dir() or (folder / "new").is_dir()


def read_mail(path: Path) -> Iterator[StoredMail]:
    if str(path) == "-":
        yield from _read_stream("-", sys.stdin.buffer, single=False)
    elif path.is_dir():
        yield from read_files(mail_files(path))
    else:
        yield from read_file(path)


def read_files(files: Iterable[Path]) -> Iterator[StoredMail]:
    """Files found in a folder. One that is not mail, such as an index, is named and passed over."""
    for file in files:
        try:
            yield from read_file(file)
        except InputError as error:
            if not file.exists():  # a mail server renames files as they are read
                print(f"skipped {str(file)!r}: it has just been moved", file=sys.stderr)
            elif isinstance(error, _NotMailError):
                print(f"skipped {str(file)!r}: not mail", file=sys.stderr)
            else:
                raise


def mail_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        return  # a symbolic link leads in a circle
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    maildir = is_maildir(folder)
    for entry in entries:
        path = folder / entry.name
        if entry.is_dir():
            hidden = entry.name.startswith(".") and not is_maildir(path)
            if not (hidden or entry.name == "__MACOSX" or (maildir and entry.name == "tmp")):
                yield from mail_files(path, above | {real})
        elif entry.is_file() and not entry.name.startswith(_SERVER_FILES if maildir else "."):
            yield path


def read_file(file: Path, single: bool = False) -> Iterator[StoredMail]:
    single = single or ".eml" in file.name.lower()[-8:] or file.parent.name in ("cur", "new")
    try:
        with file.open("rb", _BUFFER_BYTES) as stream:
            yield from _read_stream(str(file), stream, single)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror or error}") from None


def _read_stream(source: str, stream: Any, single: bool) -> Iterator[StoredMail]:
    try:
        head = stream.peek(8)
        for magic, decompress in _DECOMPRESSORS.items():
            if head.startswith(magic):
                stream = decompress(stream)
                break
        if stream.peek(2).startswith(_UTF16_MARKS):
            raise InputError(f"{source}: saved as UTF-16; save the original message or use UTF-8")
        lines = iter(partial(stream.readline, MAX_MESSAGE_BYTES + 1), b"")
        unmarked = (line.removeprefix(codecs.BOM_UTF8) for line in lines)
        first = next((line for line in unmarked if line.strip()), b"")
        if not first:
            raise _NotMailError(f"{source}: not a message or an mbox: it is empty")
        if b"\r" in first and b"\n" not in first:  # its lines end in CR alone
            rewritten = io.BufferedReader(io.BytesIO(first.replace(b"\r", b"\n") + stream.read()))
            yield from _read_stream(source, rewritten, single)
            return
        if first.startswith(b"From ") and not HEADER_LINE.match(first):
            if not single:
                for index, raw in enumerate(split_mbox(chain([first], lines)), 1):
                    yield StoredMail(source, index, raw)
                return
            first = b""
        elif not (single or HEADER_LINE.match(first)):
            raise _NotMailError(f"{source}: not a message or an mbox: it starts with no header")
        raw = first + stream.read(_BUFFER_BYTES * 7)
        if stream.peek(1):  # asking for the limit at once would allocate it for every message
            raw += stream.read(MAX_MESSAGE_BYTES)
        yield StoredMail(source, None, raw)
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{source}: the compressed file is damaged: {error}") from None
