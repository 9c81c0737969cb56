"""A TREC-style index: each line has a label and the path of a message, relative to the index."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from milterguard.corpus.stores import StoredMail, read_file
from milterguard.errors import InputError
from milterguard.message.encodings import decode_unlabelled

_ENTRY = re.compile(r"(ham|spam|phish)[ \t]+(.+)", re.IGNORECASE)
_HEAD_BYTES = 1_024


def _lines(file: Path, size: int = -1) -> list[str]:
    try:
        with file.open("rb") as stream:
            text = decode_unlabelled(stream.read(size)).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    return [line.strip() for line in text.splitlines()]


def is_index(file: Path) -> bool:
    """The first line decides: a file of labels and texts has the same shape, but names no files."""
    first = _ENTRY.fullmatch(next(filter(None, _lines(file, _HEAD_BYTES)), ""))
    return bool(first and ("/" in first[2] or " " not in first[2]))


def read_index(file: Path) -> Iterator[StoredMail]:
    entries = []
    for number, line in enumerate(_lines(file), 1):
        if found := _ENTRY.fullmatch(line):
            entries.append((found[1].lower(), file.parent / found[2].replace("\\", "/")))
            if not entries[-1][1].is_file():
                raise InputError(f"{file}: line {number}: there is no file {entries[-1][1]}")
        elif line:
            raise InputError(f"{file}: line {number}: expected ham, spam or phish, then a path")
    for label, path in entries:
        yield from (replace(mail, label=label) for mail in read_file(path, single=True))
