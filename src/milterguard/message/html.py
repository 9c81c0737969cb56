"""HTML to what a reader sees, with hidden text set apart and links paired with their text.

Markup past the caps is flattened rather than dropped, so bulk cannot hide a pitch.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from milterguard.message import css
from milterguard.message.encodings import drop_invisible
from milterguard.message.links import MAX_LINKS, clean_url
from milterguard.message.model import Link
from milterguard.message.stylesheet import Stylesheet

MAX_TAGS = 10_000  # parsing time is quadratic in nesting
MAX_REOPENED_TAGS = 500_000  # the parser clones every unclosed formatting tag into each block
MIN_READABLE_PX = 3
MIN_CONTRAST = 24  # summed over red, green and blue

_BLOCKS = frozenset(
    "address article aside blockquote body br caption center dd div dl dt fieldset figure footer "
    "form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section table td th tr ul".split()
)
_NOT_TEXT = frozenset({"script", "style", "-comment", "xml"})
_NEVER_SHOWN = frozenset({"title", "noframes", "noembed", "iframe", "datalist"})
_FORMATTING_TAG = re.compile(
    r"<(?:b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])[^<>]*+>?", re.IGNORECASE
)
_TAG_BUT_ANCHOR = re.compile(r"<(?!/?a[\s>])/?[a-z][^<>]*+>?", re.IGNORECASE)
_LINK_BLUE = (0, 0, 238)


@dataclass(slots=True)
class Page:
    text: str = ""
    hidden_text: str = ""
    links: list[Link] = field(default_factory=list)
    images: int = 0
    asks_password: bool = False
    flattened: bool = False


class _Look(NamedTuple):
    """The inherited properties in force at a node."""

    removed: bool = False
    visible: bool = True
    font_px: float = 16.0
    colour: css.Colour = (0, 0, 0)
    background: css.Colour = (255, 255, 255)
    readable: bool = True

    def under(self, style: css.Style) -> "_Look":
        removed = self.removed or style.removed
        visible = self.visible if style.visible is None else style.visible
        font_px = self.font_px if style.font_px is None else style.font_px
        if style.font_scale is not None:
            font_px *= style.font_scale
        colour = self.colour if style.colour is None else style.colour
        background = style.background or self.background
        readable = visible and not removed and font_px >= MIN_READABLE_PX
        return _Look(
            removed, visible, font_px, colour, background, readable and _shows(colour, background)
        )


def _shows(colour: css.Colour, background: css.Colour) -> bool:
    if colour is css.PICTURE or colour is css.TRANSPARENT:
        return colour is css.PICTURE
    red, green, blue = background
    return abs(colour[0] - red) + abs(colour[1] - green) + abs(colour[2] - blue) >= MIN_CONTRAST


def _simplify(html: str, max_tags: int) -> str:
    tags = html.count("<")
    if tags > max_tags:
        rest = html.split("<", max_tags + 1)[-1]
        html = html[: -len(rest) - 1] + _TAG_BUT_ANCHOR.sub(" ", "<" + rest)
    if tags * tags > 4 * MAX_REOPENED_TAGS:
        excess = next(islice(_FORMATTING_TAG.finditer(html), MAX_REOPENED_TAGS // tags, None), None)
        if excess:
            html = html[: excess.start()] + _FORMATTING_TAG.sub("", html[excess.start() :])
    return html


def _attribute_declarations(tag: str, attributes: dict[str, str | None]) -> str:
    """Presentational attributes, rewritten as the CSS that they stand for."""
    declared = "display:none;" if "hidden" in attributes or tag in _NEVER_SHOWN else ""
    if background := attributes.get("bgcolor"):
        declared += f"background-color:{_legacy_colour(background)};"
    if attributes.get("background"):
        declared += "background-image:url();"
    if tag in ("font", "body") and (colour := attributes.get("color") or attributes.get("text")):
        declared += f"color:{_legacy_colour(colour)};"
    if tag == "font" and "size" in attributes:
        declared += "font-size:medium;"
    return declared


def _legacy_colour(value: str) -> str:
    return "#" + value if re.fullmatch(r"[0-9a-fA-F]{6}", value) else value[:40]


class _Reader:
    def __init__(self, tree: LexborHTMLParser) -> None:
        self.page = Page()
        self.seen: list[str] = []
        self.unseen: list[str] = []
        self._sheet = Stylesheet("\n".join(node.text() for node in tree.tags("style"))) or None
        self._base = ""
        self._looks: dict[tuple[_Look, str, bool], _Look] = {}

    def walk(self, node: LexborNode | None) -> None:
        """Depth first with an explicit stack, since the sender chooses the depth."""
        seen, unseen = self.seen, self.unseen
        look = _Look()
        stack: list[tuple[LexborNode, str, _Look, str | None, int, int]] = []
        while node is not None or stack:
            if node is None:
                parent, tag, outer, href, start, images = stack.pop()
                if self._sheet is not None:
                    self._sheet.leave()
                if href:
                    self._add_link(href, "".join(seen[start : start + 50]), look, images)
                if tag in _BLOCKS and not look.removed:
                    seen.append("\0")
                node, look = parent.next, outer
                continue
            tag = node.tag or ""
            if tag == "-text":
                (seen if look.readable else unseen).append(node.text_content or "")
            elif tag not in _NOT_TEXT:
                attributes = node.attributes
                href = attributes.get("href") if tag in ("a", "area") else None
                stack.append((node, tag, look, href, len(seen), self.page.images))
                look = self._enter(tag, attributes, look, bool(href))
                node = node.first_child
                continue
            node = node.next

    def _enter(
        self,
        tag: str,
        attributes: dict[str, str | None],
        look: _Look,
        is_link: bool,
    ) -> _Look:
        declared = _attribute_declarations(tag, attributes)
        if self._sheet is not None:
            declared += self._sheet.enter(tag, attributes)
        if inline := attributes.get("style"):
            declared += ";" + inline[-css.MAX_STYLE_CHARS :]
        if declared or is_link:
            key = (look, declared, is_link)
            if key not in self._looks:
                inherited = look._replace(colour=_LINK_BLUE) if is_link else look
                self._looks[key] = inherited.under(css.parse_style(declared))
            look = self._looks[key]
        if tag in _BLOCKS:
            if not look.removed:
                self.seen.append("\0")
        elif tag == "img":
            self.page.images += not look.removed and attributes.get("width") not in ("0", "1")
        elif tag == "input":
            self.page.asks_password |= (attributes.get("type") or "").lower() == "password"
        elif tag == "base":
            self._base = self._base or attributes.get("href") or ""
        if tag == "form" and (action := attributes.get("action")):
            self._add_link(action, "", look, self.page.images)
        return look

    def _add_link(self, href: str, shown: str, look: _Look, images_before: int) -> None:
        if len(self.page.links) >= MAX_LINKS:
            return
        if self._base:
            with suppress(ValueError):
                href = urljoin(self._base, href)
        if url := clean_url(href):
            shown = " ".join(drop_invisible(shown.replace("\0", " ")).split())
            hidden = look.removed or not look.visible
            self.page.links.append(Link(url, shown, hidden, self.page.images > images_before))


def read_html(html: str, max_tags: int = MAX_TAGS) -> Page:
    tree = LexborHTMLParser(_simplify(html, max_tags))
    reader = _Reader(tree)
    reader.walk(tree.root)
    page = reader.page
    # The parser lets no NUL into text, so it can mark the ends of blocks.
    lines = " ".join("".join(reader.seen).split()).split("\0")
    page.text = "\n".join(filter(None, map(str.strip, lines)))
    page.hidden_text = " ".join(" ".join(reader.unseen).split())
    page.flattened = html.count("<") > max_tags
    return page
