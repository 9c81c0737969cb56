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
WINDOW_ENDS = (150, 400, 1_000, MAX_TEXT_CHARS)  # in characters of the body
WINDOWS = len(WINDOW_ENDS)
MAX_LINK_TOKENS = 8

_WINDOW_BITS = 2
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]++|[$€£!%@]")
_ASCII_WORD = re.compile(r"[a-z0-9_]++|[$!%@]")
_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
_MIX = np.uint32(0x9E3779B1)
_PAIR_MIX = np.uint32(0x85EBCA6B)
_GRAM_MIX = np.uint32(0xC2B2AE35)

Hashes = NDArray[np.uint32]


class Tokens(NamedTuple):
    columns: Hashes  # sorted, without repeats
    windows: NDArray[np.uint8]


def words_of(text: str) -> list[str]:
    """Lower-case words. Chinese and Japanese characters stand alone, so their pairs are words."""
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text.lower())


def hash_words(words: Iterable[str]) -> Hashes:
    return np.fromiter(map(crc32, " ".join(words).encode().translate(_DIGITS).split()), np.uint32)


def column_of(hashes: Hashes) -> Hashes:
    return (hashes * _MIX) >> np.uint32(32 - HASH_BITS)


def pair_hashes(hashes: Hashes) -> Hashes:
    return hashes[:-1] * _PAIR_MIX + hashes[1:]


def _text_hashes(text: str) -> list[Hashes]:
    words = hash_words(words_of(text))
    data = f" {text.lower()}   ".encode(errors="replace").translate(_DIGITS)
    grams: Hashes = np.ndarray((len(data) - 3,), "<u4", data, strides=(1,))
    mixed = grams[:-2] * _GRAM_MIX
    return [words, pair_hashes(words), mixed ^ (mixed >> np.uint32(15))]


def origin_tokens(view: View) -> list[str]:
    """Who sent it and where it leads. These let a site's model remember its correspondents."""
    tokens = [f"subject:{word}" for word in words_of(view.subject)]
    if view.sender.host:
        sender = describe_host(view.sender.host)
        tokens += [f"from:{view.sender.address}", f"from:{sender.domain}", f"from:.{sender.ending}"]
    for link in view.links[:MAX_LINK_TOKENS]:
        host = describe_host(split_url(link.url)[1])
        tokens += [f"link:{host.domain}", f"link:.{host.ending}"]
    for attachment in view.message.files[:MAX_LINK_TOKENS]:
        tokens.append("file:" + attachment.name.rpartition(".")[2][:8].lower())
    return ["".join(token.split()) for token in tokens]


def window_texts(view: View) -> list[str]:
    """The text that each window adds to the one before, cut between words."""
    text, start, pieces = view.text, 0, []
    for end in WINDOW_ENDS:
        space = text.find(" ", end, end + 30)
        end = end if space < 0 else space
        pieces.append(text[start:end])
        start = end
    pieces[0] = f"{heading(view)} {pieces[0]}"
    return pieces


def tokens_of(view: View) -> Tokens:
    keys = [column_of(hash_words(origin_tokens(view))) << np.uint32(_WINDOW_BITS)]
    for window, text in enumerate(window_texts(view)):
        if text:
            columns = column_of(np.concatenate(_text_hashes(text)))
            keys.append(columns << np.uint32(_WINDOW_BITS) | np.uint32(window))
    ordered = np.sort(np.concatenate(keys))
    columns = ordered >> np.uint32(_WINDOW_BITS)
    first = np.ones(len(columns), bool)
    first[1:] = columns[1:] != columns[:-1]
    return Tokens(columns[first], (ordered[first] & np.uint32(WINDOWS - 1)).astype(np.uint8))
