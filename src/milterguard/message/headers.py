"""Header blocks, encoded words, parameters and addresses, in time linear in their length."""

import binascii
import re
from functools import lru_cache
from itertools import groupby, repeat
from urllib.parse import unquote_to_bytes

from milterguard.message.encodings import (
    decode_charset,
    decode_transfer,
    decode_unlabelled,
    drop_invisible,
)
from milterguard.message.model import Address

MAX_DECODED_BYTES = 8_192  # of one value; well below where an MTA cuts a header short
MAX_FIELDS = 20_000  # of one block; any more become part of the last

NOBODY = Address()

Fields = list[tuple[str, bytes]]

# No pattern here repeats a group possessively: Python before 3.11.5 gets that wrong.
_FIELD_START = re.compile(rb"[!-9;-~]++[ \t]*+:")
_BLOCK_END = re.compile(rb"\n(?![ \t]|[!-9;-~]++[ \t]*+:)")
_FIELD_END = re.compile(rb"\n(?![ \t])")
_ENCODED_WORD = re.compile(rb"=\?([^?\s]++)\?([bBqQ])\?([^?]*+)\?=")
_PARAMETER = re.compile(
    rb'[;\s]([\w.-]++)(?:\*(\d{1,3}))?(\*)?\s*+=\s*+(?:"((?:[^"\\]|\\.)*)"?|([^;\n]*+))'
)
_SEPARATORS = re.compile(rb";[;\s]++")
_TOKEN_END = re.compile(rb"[;\s(]")
_ESCAPE = re.compile(rb'\\([\\"])|\n')
_ANGLE_ADDRESS = re.compile(r'"(?:[^"\\]|\\.)*"?|<([^<>]*+)>')
_BARE_ADDRESS = re.compile(r'(?<![^\s<>(),;:"])[^\s<>(),;:"@]++@[^\s<>(),;:"@]++')


def split_headers(
    raw: bytes, start: int, end: int, most: int = MAX_FIELDS
) -> tuple[Fields, int, bool]:
    """The fields, where the body starts, and whether a blank line stood between them.

    As in an MTA, the first line that is no header starts the body.
    """
    fields: Fields = []
    stop = start
    if _FIELD_START.match(raw, start, end):
        last = _BLOCK_END.search(raw, start, end)
        lines = _FIELD_END.split(raw[start : last.start() if last else end], most)
        pairs = map(bytes.partition, lines, repeat(b":"))
        fields = [(name.rstrip().decode().lower(), value) for name, _, value in pairs]
        stop = last.end() if last else end
    if raw.startswith(b"\n", stop, end):
        return fields, stop + 1, True
    return fields, stop, stop == end


def decode_words(value: bytes, charset: str = "") -> str:
    """A value with its RFC 2047 words decoded, on one line, invisible characters kept."""
    value = value[:MAX_DECODED_BYTES].partition(b"\0")[0]  # Postfix ends a value at NUL
    if b"=?" not in value:
        return " ".join(decode_unlabelled(value, charset).split())
    runs: list[tuple[str | None, bytes]] = []
    position = 0
    for word in _ENCODED_WORD.finditer(value):
        between = value[position : word.start()]
        if between.strip():
            runs.append((None, between))
        if word[2] in b"bB":
            data = decode_transfer(word[3], "base64")[0]
        else:
            data = binascii.a2b_qp(word[3], header=True)
        runs.append((word[1].decode("latin-1").partition("*")[0].lower(), data))
        position = word.end()
    runs.append((None, value[position:]))
    pieces = []
    # Neighbours are joined first, since mailers split a character between two words.
    for label, run in groupby(runs, key=lambda item: item[0]):
        joined = b"".join(data for _, data in run)
        if label is None:
            pieces.append(decode_unlabelled(joined, charset))
        else:
            # ISO-2022 decoders refuse two escapes in a row.
            pieces.append(decode_charset(joined.replace(b"\x1b(B\x1b", b"\x1b"), label))
    return " ".join("".join(pieces).split())


def parse_parameters(value: bytes) -> tuple[str, dict[str, bytes]]:
    """The lower-case first token, and the parameters with RFC 2231 pieces joined as UTF-8."""
    if not value:
        return "", {}
    if (alone := value.strip()).translate(None, b"/-").isalnum():
        return alone[:MAX_DECODED_BYTES].decode().lower(), {}
    value = _SEPARATORS.sub(b";", value)[:MAX_DECODED_BYTES]
    token = _TOKEN_END.split(value.strip(), maxsplit=1)[0].strip(b'"')
    plain: dict[str, bytes] = {}
    pieces: dict[str, dict[int, tuple[bytes, bytes]]] = {}
    for key, number, extended, quoted, bare in _PARAMETER.findall(value):
        name = key.decode().lower()
        data = _ESCAPE.sub(lambda found: found[1] or b"", quoted) if quoted else bare.strip()
        if number or extended:
            pieces.setdefault(name, {}).setdefault(int(number or 0), (extended, data))
        else:
            plain.setdefault(name, data)
    for name, numbered in pieces.items():
        label, joined = b"", b""
        for index, (extended, data) in sorted(numbered.items()):
            if extended and index == 0 and data.count(b"'") >= 2:
                label, _, data = data.split(b"'", 2)
            joined += unquote_to_bytes(data) if extended else data
        plain[name] = decode_charset(joined, label.decode("latin-1")).encode()
    return token.decode("latin-1").lower(), plain


def parse_address(value: bytes, charset: str = "") -> Address:
    """The first mailbox of a field. Its parts are found before decoding, as mail clients do."""
    return _parse_address(value[:MAX_DECODED_BYTES], charset[:40]) if value else NOBODY


@lru_cache(maxsize=512)  # recipients and lists recur
def _parse_address(value: bytes, charset: str) -> Address:
    written = value.partition(b"\0")[0].decode("latin-1")
    found = next((one for one in _ANGLE_ADDRESS.finditer(written) if "@" in (one[1] or "")), None)
    if found:
        name, address = written[: found.start()], found[1]
    elif bare := _BARE_ADDRESS.search(written):
        name, address = written[: bare.start()] + written[bare.end() :], bare[0]
    else:
        name, address = written, ""
    shown = drop_invisible(decode_words(name.encode("latin-1"), charset)).strip("\"'()<> ")
    local_part, at, host = decode_unlabelled(address.encode("latin-1"), charset).rpartition("@")
    return Address(shown, (local_part.replace("@", ".") + at + host).strip().lower())
