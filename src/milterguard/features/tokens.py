"""Hashed words, word pairs and byte 4-grams, each marked with the window where it first occurs.

Windows are ever longer prefixes of the text. Scoring each lets a short pitch be judged before
whatever is pasted after it.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from milterguard.features.domains import describe_host
from milterguard.features.view import MAX_TEXT_CHARS, View, heading
from milterguard.message.links import split_url

HASH_BITS = 20
COLUMNS = 1 << HASH_BITS
WINDOW_ENDS = (6, 14, 28, 56, 110, 220, 440)  # in words of the body; the last takes the rest
WINDOWS = len(WINDOW_ENDS) + 1
MAX_LINK_TOKENS = 8

_WINDOW_BITS = 3
_CHARS_A_WORD = 4  # on the low side, so that a link never counts before the text around it
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]++|[^\w\s]")
_ASCII_WORD = re.compile(r"[a-z0-9_]++|[^a-z0-9_\s]")
_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
_MIX = np.uint32(0x9E3779B1)
_PAIR_MIX = np.uint32(0x85EBCA6B)
_GRAM_MIX = np.uint32(0xC2B2AE35)

Hashes = NDArray[np.uint32]


class Tokens(NamedTuple):
    columns: Hashes  # sorted, without repeats
    windows: NDArray[np.uint8]


def words_of(text: str) -> list[str]:
    """Lower-case words and marks. Chinese and Japanese characters stand alone, and pair up."""
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text.lower())


def hash_words(words: Iterable[str]) -> Hashes:
    return np.fromiter(map(crc32, " ".join(words).encode().translate(_DIGITS).split()), np.uint32)


def column_of(hashes: Hashes) -> Hashes:
    columns: Hashes = (hashes * _MIX) >> np.uint32(32 - HASH_BITS)
    return columns


def pair_hashes(hashes: Hashes) -> Hashes:
    pairs: Hashes = hashes[:-1] * _PAIR_MIX + hashes[1:]
    return pairs


def _gram_hashes(data: bytes) -> Hashes:
    grams: Hashes = np.ndarray((len(data),), "<u4", data + b"   ", strides=(1,))
    mixed = grams * _GRAM_MIX
    mixed ^= mixed >> np.uint32(15)
    return mixed


def _origin_tokens(view: View) -> list[tuple[str, int]]:
    """Who sent it and where it leads, each with the word of the body that it stands at.

    These let a site's model remember its correspondents.
    """
    names = [f"subject:{word}" for word in words_of(view.subject)]
    if view.sender.host:
        sender = describe_host(view.sender.host)
        names += [f"from:{view.sender.address}", f"from:{sender.domain}", f"from:.{sender.ending}"]
    for attachment in view.message.files[:MAX_LINK_TOKENS]:
        names.append("file:" + attachment.name.rpartition(".")[2][:8].lower())
    tokens = [(name, 0) for name in names]
    text, start = view.message.text[: 2 * MAX_TEXT_CHARS], 0
    for link in view.links[:MAX_LINK_TOKENS]:
        found = text.find(link.shown[:40], start)
        start = len(text) if found < 0 else found
        host, word = describe_host(split_url(link.url)[1]), start // _CHARS_A_WORD
        tokens += [(f"link:{host.domain}", word), (f"link:.{host.ending}", word)]
    return tokens


def tokens_of(view: View) -> Tokens:
    opening = words_of(heading(view))
    words = opening + words_of(view.text)
    data = f" {' '.join(words)}".encode(errors="replace").translate(_DIGITS)
    hashes = np.fromiter(map(crc32, data.split()), np.uint32)
    word_windows = np.searchsorted(WINDOW_ENDS, np.arange(len(hashes) + 1) - len(opening), "right")
    # A gram belongs to the word that it starts in, or that it starts just before.
    gram_windows = word_windows[(np.frombuffer(data, np.uint8) == ord(" ")).cumsum() - 1]
    named = _origin_tokens(view)
    origins = hash_words("".join(name.split()) for name, _ in named)
    origin_windows = np.searchsorted(WINDOW_ENDS, [word for _, word in named], "right")
    columns = column_of(np.concatenate((origins, hashes, pair_hashes(hashes), _gram_hashes(data))))
    windows = (origin_windows, word_windows[:-1], word_windows[1:-1], gram_windows)
    keys = columns << np.uint32(_WINDOW_BITS) | np.concatenate(
        windows, dtype=np.uint32, casting="unsafe"
    )
    keys.sort()
    columns = keys >> np.uint32(_WINDOW_BITS)
    first = np.ones(len(columns), bool)
    first[1:] = columns[1:] != columns[:-1]
    return Tokens(columns[first], (keys[first] & np.uint32(WINDOWS - 1)).astype(np.uint8))
