"""What opening a file can reveal, and what each finding weighs in log-odds of junk.

Public mail has too few dangerous files to learn from, so the weights are stated, not fitted. They
are applied before calibration, so the budget covers them. A weight of 0 is only reported.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

MAX_TEXT_CHARS = 8_000
MAX_LINKS = 50
MAX_ENTRIES = 200


class Finding(NamedTuple):
    weight: float
    meaning: str


FINDINGS = {
    "disguised-executable": Finding(14.0, "a program is named or declared as a document"),
    "direction-override": Finding(10.0, "a file name is reversed to hide its ending"),
    "page-asks-password": Finding(10.0, "an attached web page asks for a password"),
    "page-smuggles-file": Finding(8.0, "an attached page's script unpacks a file or hidden code"),
    "remote-template": Finding(8.0, "a document loads a template or object from the web"),
    "pdf-launches-program": Finding(8.0, "a PDF starts a program"),
    "executable": Finding(5.0, "a file is a program, a script or a disk image for Windows"),
    "qr-lure": Finding(7.0, "a QR code leads to a foreign site, amid talk of accounts or parcels"),
    "document-lure": Finding(7.0, "a short document urges a click through to a foreign site"),
    "svg-script": Finding(5.0, "an SVG picture holds a script"),
    "page-redirects": Finding(4.0, "an attached web page sends the reader elsewhere"),
    "macros": Finding(3.0, "a document holds macros"),
    "encrypted-archive": Finding(2.0, "an archive is encrypted"),
    "page-form": Finding(1.5, "an attached web page holds a form"),
    "pdf-script": Finding(1.0, "a PDF holds a script"),
    "qr-link": Finding(1.0, "a QR code holds a link"),
    "type-mismatch": Finding(1.0, "a file is not of the type that its name or header says"),
    "nested-archive": Finding(1.0, "an archive holds another archive"),
    "page-script": Finding(0.5, "an attached web page holds a script"),
    "embedded-file": Finding(0.5, "a document holds another file"),
    "encrypted-document": Finding(0.5, "a document is encrypted"),
    "past-limit": Finding(0.0, "a file is past a limit on size, pixels, depth or number"),
    "unreadable": Finding(0.0, "a file is damaged, or its reader crashed or ran out of time"),
}


@dataclass
class Opened:
    """One attachment, with what lies inside it folded in."""

    name: str
    true_type: str = ""
    text: str = ""
    links: list[str] = field(default_factory=list)
    qr_links: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)

    def note(self, finding: str, applies: object = True) -> None:
        if applies and finding not in self.findings:
            self.findings.append(finding)

    def add_text(self, text: str) -> None:
        self.text = f"{self.text}\n{text[: 4 * MAX_TEXT_CHARS].strip()}".strip()[:MAX_TEXT_CHARS]

    def add_link(self, url: str) -> None:
        if url and url not in self.links and len(self.links) < MAX_LINKS:
            self.links.append(url)
