"""Splits an mbox as a stream, whether or not its writer quoted body lines that start "From "."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from milterguard.message.mime import MAX_MESSAGE_BYTES

HEADER_LINE = re.compile(rb"[A-Za-z][\w.-]*[ \t]*:")

# A sender and a time, or a sender alone. Prose that starts with the word has neither shape.
_SEPARATOR = re.compile(
    rb"From (?:.{0,400}(?: \d\d?:\d\d\b.{0,20} \d{4}\b|\d{4} \d\d:\d\d).*|\S*)\s*"
)
_QUOTED_FROM = re.compile(rb">+From ")


def split_mbox(lines: Iterable[bytes]) -> Iterator[bytes]:
    """The lines must start with a separator. A message is kept only to just past the size limit."""
    message: list[bytes] | None = None
    size = 0
    for line, following in pairwise(chain(lines, [b""])):
        if message is None:
            message = []
        elif line[:5] == b"From " and _SEPARATOR.fullmatch(line) and HEADER_LINE.match(following):
            yield _joined(message)
            message, size = [], 0
        elif size <= MAX_MESSAGE_BYTES + 2:
            message.append(line[1:] if line[:1] == b">" and _QUOTED_FROM.match(line) else line)
            size += len(message[-1])
    if message:
        yield _joined(message)


def _joined(lines: list[bytes]) -> bytes:
    return b"".join(lines[:-1] if lines and lines[-1] in (b"\n", b"\r\n") else lines)
