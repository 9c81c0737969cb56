"""Where each target starts from: the project's own sample mail and files."""

import bz2
import gzip
import lzma
from pathlib import Path

from tests.support import files, mail

ROOT = Path(__file__).parents[1]

PAGE = (
    b"<base href=//a.test/><style>@media screen{div>.a #b{display:none!important}}"
    b"p{color:hsl(1,2%,3%);font:0/0 a;background:rgba(1,2,3,.5) url(x)}</style>"
    b"<div><p class=a><font id=b color=fff size=1>one</font><a href='x?y'><img width=1>two</a>"
    b'<td bgcolor=white style="opacity:.5;left:-9in;overflow:hidden;height:1em">&zwnj;three'
    b"<form action=http://[::1]/><input type=password><script>atob('a')</script>"
)
RESULTS = b'Authentication-Results: mx.example.org (a); dmarc=pass header.from="a.test"\r\n'
ATTACHMENTS = {
    "a.html": PAGE,
    "a.svg": b"<svg xmlns='http://www.w3.org/2000/svg'><script>location='//a.test'</script></svg>",
    "a.pdf": files.pdf("Sign in", "/S/URI/URI(https://a.test)"),
    "a.png": files.saved(files.qr_image("https://a.test"), "PNG"),
    "a.zip": files.zipped({"b.pdf.exe": files.PROGRAM, "c.zip": files.zipped({"d.txt": "text"})}),
    "a.docx": files.zipped({"[Content_Types].xml": "<a/>", "word/document.xml": "<w:t>a</w:t>"}),
    "a.rtf": rb'{\rtf1 {\*\template http://a.test}{\field HYPERLINK "http://a.test"}\'e9 text}',
    "a.ics": b"BEGIN:VCALENDAR\r\nSUMMARY:a\\n\r\n b\r\nURL:https://a.test\r\nEND:VCALENDAR\r\n",
    "a.eml": mail.JUNK,
}


def seeds_for(target: str) -> list[bytes]:
    cases = [file.read_bytes() for file in sorted((ROOT / "tests/message/cases").glob("*.eml"))]
    mbox = (ROOT / "demo/sample.mbox").read_bytes()[:3_000]
    return {
        "message": [*cases, RESULTS + mail.JUNK, mail.HAM, mail.nested(5)],
        "html": [PAGE, mail.JUNK],
        "attachment": [name.encode() + b"\n" + data for name, data in ATTACHMENTS.items()],
        "stored": [
            mbox,
            *(library.compress(mbox) for library in (gzip, bz2, lzma)),
            (ROOT / "demo/labelled.csv").read_bytes()[:600],
            b'ham\t"a\nspam\tb\n',
            "v1;v2;;\n0;a;b\n".encode("utf-16"),
        ],
    }[target]
