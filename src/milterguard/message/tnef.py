"""The files and body that Outlook wraps in winmail.dat (MS-OXTNEF §2.1)."""

import re
import struct
from dataclasses import dataclass, field

from milterguard.message.encodings import decode_charset
from milterguard.message.model import Attachment

SIGNATURE = b"\x78\x9f\x3e\x22"
MAX_ATTRIBUTES = 5_000

_ATTRIBUTE = struct.Struct("<BHHI")  # level, id, type, length
_BODY, _DATA, _TITLE, _NEW_FILE, _PROPERTIES = 0x800C, 0x800F, 0x8010, 0x9002, 0x9005
_LONG_NAME = re.compile(rb"([\x1e\x1f])\x00\x07\x37\x01\x00\x00\x00(....)", re.DOTALL)


@dataclass(slots=True)
class Tnef:
    text: str = ""
    files: list[Attachment] = field(default_factory=list)
    whole: bool = True


def read_tnef(data: bytes) -> Tnef:
    tnef = Tnef()
    files: list[dict[int, bytes]] = []
    position = len(SIGNATURE) + 2
    for _ in range(MAX_ATTRIBUTES):
        if position + _ATTRIBUTE.size > len(data):
            break
        _, attribute, _, length = _ATTRIBUTE.unpack_from(data, position)
        position += _ATTRIBUTE.size
        value = data[position : position + length]
        position += length + 2  # a checksum follows
        if attribute == _NEW_FILE:
            files.append({})
        elif attribute == _BODY:
            tnef.text = decode_charset(value, "windows-1252")
        elif files:
            files[-1][attribute] = value
    tnef.whole = 0 <= len(data) - position < _ATTRIBUTE.size
    tnef.files = [
        Attachment(_name(file), "application/octet-stream", file.get(_DATA, b"")) for file in files
    ]
    return tnef


def _name(file: dict[int, bytes]) -> str:
    """The long name if there is one: the title may be cut to eight letters and three."""
    properties = file.get(_PROPERTIES, b"")
    name, charset = file.get(_TITLE, b""), "windows-1252"
    if found := _LONG_NAME.search(properties):
        name = properties[found.end() :][: int.from_bytes(found[2], "little")]
        charset = "utf-16le" if found[1] == b"\x1f" else charset
    return decode_charset(name[:2_048], charset).partition("\0")[0]
