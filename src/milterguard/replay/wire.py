"""A stored message as it crossed the wire, and what became of it."""

from dataclasses import dataclass, field

from milterguard.message.mime import normalise_line_ends

# Reserved by RFC 2606. The addresses in a replayed message are never used.
SENDER = "replay@sender.invalid"
RECIPIENT_DOMAIN = "recipient.invalid"
CLIENT_ADDRESS = "192.0.2.1"


@dataclass
class Outcome:
    """`action` is the verdict's, or unscanned, refused, deferred, lost or skipped."""

    action: str
    latency_ms: float
    fields: dict[str, str] = field(default_factory=dict)


def on_the_wire(raw: bytes) -> bytes:
    lines = normalise_line_ends(raw)
    return (lines if lines.endswith(b"\n") else lines + b"\n").replace(b"\n", b"\r\n")
