"""Web addresses in text and markup, read as a browser reads them. None is ever fetched."""

import re
from itertools import islice
from urllib.parse import unquote

from milterguard.message.model import Link

MAX_LINKS = 1_000
MAX_URL_CHARS = 4_096

# Starting with a plain set lets the search skip ahead quickly.
URL_IN_TEXT = re.compile(
    r"""[hHw](?:(?<!w)(?i:ttps?)://|(?<=w)ww\.)[^\s<>"\u3000-\u303f\uff08\uff09]++"""
)
_WEB_URL = re.compile(r"(?:https?:|ftp:|(?=//)|(?=www\.))[/\\]*+([^/\\?#]*+)", re.I | re.S)
_TABS_AND_NEWLINES = dict.fromkeys(map(ord, "\t\n\r"))


def clean_url(written: str) -> str:
    """The address if it leads to the web or runs in the browser, else nothing."""
    url = written.strip()[:MAX_URL_CHARS]
    if not url.isprintable():
        url = url.translate(_TABS_AND_NEWLINES)
    return (
        url if _WEB_URL.match(url) or url[:11].lower().startswith(("data:", "javascript:")) else ""
    )


def split_url(url: str) -> tuple[str, str, str]:
    """The user name, the lower-case host and everything after it."""
    found = _WEB_URL.match(url)
    if found is None:
        return "", "", url
    user, _, host = found[1].rpartition("@")
    host = host[: host.find("]") + 1] if host.startswith("[") else host.partition(":")[0]
    return user, unquote(host).lower().replace("\u3002", ".").strip("."), url[found.end() :]


def links_in_text(text: str, most: int = MAX_LINKS) -> list[Link]:
    if "://" not in text and "www." not in text:
        return []
    found = (_without_punctuation(m[0]) for m in islice(URL_IN_TEXT.finditer(text), most))
    return [Link(url, url) for url in found]


def _without_punctuation(url: str) -> str:
    closers = ("" if "(" in url else ")") + ("" if "[" in url else "]")
    return url[:MAX_URL_CHARS].rstrip(".,;:!?'*" + closers)
