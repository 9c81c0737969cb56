"""HTML to what a reader sees, with hidden text set apart and links paired with their text.

Markup past the caps is flattened rather than dropped, so bulk cannot hide a pitch.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser, LexborNode

from milterguard.message import css
from milterguard.message.encodings import drop_invisible
from milterguard.message.links import MAX_LINKS, MAX_URL_CHARS, clean_url
from milterguard.message.model import Link
from milterguard.message.stylesheet import Ancestry, sheet_of

MAX_TAGS = 10_000  # parsing time is quadratic in nesting
MAX_REOPENED_TAGS = 500_000  # the parser clones every unclosed formatting tag into each block
MAX_ATTRIBUTES = 100  # of one tag; the parser compares each with all before it
MAX_UNCHECKED_CHARS = 150_000  # a shorter page cannot hold enough attributes to matter
STYLE_CHARS_A_TAG = 50  # a page that may have few tags may have little style, too
MIN_READABLE_PX = 3
MIN_CONTRAST = 24  # summed over red, green and blue

_BLOCKS = frozenset(
    "address article aside blockquote body br caption center dd div dl dt fieldset figure footer "
    "form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section table td th tr ul".split()
)
_NOT_TEXT = frozenset({"script", "style", "-comment", "xml"})
_NEVER_SHOWN = frozenset({"title", "noframes", "noembed", "iframe", "datalist"})
_STYLED_BY_TAG = _NEVER_SHOWN | {"font", "body"}
_STYLING_ATTRIBUTES = frozenset({"hidden", "bgcolor", "background"})
_NOTED = frozenset({"img", "input", "base", "form"})
_ATTRIBUTE = r"""[\s/]*+[^\s/>][^\s/>=]*+(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?"""
_TAG = re.compile(
    rf"</?[a-z][^\s/>]*+(?:{_ATTRIBUTE}){{0,{MAX_ATTRIBUTES}}}([\s/]*+>)?", re.I | re.A
)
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
    tags: int = 0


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


_PLAIN_LOOK = _Look()


@lru_cache(maxsize=1_024)
def _look_under(look: _Look, declared: str, is_link: bool) -> _Look:
    inherited = look._replace(colour=_LINK_BLUE) if is_link else look
    return inherited.under(css.parse_style(declared))


def _shows(colour: css.Colour, background: css.Colour) -> bool:
    if colour is css.PICTURE or colour is css.TRANSPARENT:
        return colour is css.PICTURE
    red, green, blue = background
    return abs(colour[0] - red) + abs(colour[1] - green) + abs(colour[2] - blue) >= MIN_CONTRAST


def _simplify(html: str, tags: int, max_tags: int) -> str:
    if tags > max_tags:
        rest = html.split("<", max_tags + 1)[-1]
        html = html[: -len(rest) - 1] + _TAG_BUT_ANCHOR.sub(" ", "<" + rest)
    if len(html) > MAX_UNCHECKED_CHARS:
        html = _TAG.sub(lambda tag: tag[0] if tag[1] else tag[0] + ">", html)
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
    def __init__(self, tree: LexborHTMLParser, max_style_chars: int) -> None:
        self.page = Page()
        self.seen: list[str] = []
        self.unseen: list[str] = []
        styles = "\n".join([node.text() for node in tree.tags("style")])
        self._sheet = sheet_of(styles[:max_style_chars])
        self._base = ""

    def walk(self, node: LexborNode | None) -> None:
        """Depth first with an explicit stack, since the sender chooses the depth.

        This loop is a third of what HTML mail costs, so it calls as little as it can.
        """
        seen, unseen, sheet, page = self.seen, self.unseen, self._sheet, self.page
        look, ancestry = _PLAIN_LOOK, Ancestry()
        stack: list[tuple[LexborNode, bool, _Look, Ancestry, tuple[str, int, int] | None]] = []
        matches: dict[tuple[str, str | None, str | None, Ancestry], tuple[str, Ancestry]] = {}
        while True:
            if node is None:
                if not stack:
                    return
                inner = look
                node, ends_block, look, ancestry, link = stack.pop()
                if link:
                    self._add_link(link[0], "".join(seen[link[1] : link[1] + 50]), inner, link[2])
                if ends_block:
                    seen.append("\0")
            elif (tag := node.tag or "") == "-text":
                (seen if look.readable else unseen).append(node.text_content or "")
            elif tag not in _NOT_TEXT:
                attributes, outer, above = node.attributes, look, ancestry
                declared, link = "", None
                if tag in _STYLED_BY_TAG or not _STYLING_ATTRIBUTES.isdisjoint(attributes):
                    declared = _attribute_declarations(tag, attributes)
                if sheet is not None:
                    names = tag, attributes.get("class"), attributes.get("id"), above
                    if (match := matches.get(names)) is None:
                        match = matches[names] = sheet.match(*names)
                    declared, ancestry = declared + match[0], match[1]
                if inline := attributes.get("style"):
                    declared += ";" + inline[-css.MAX_STYLE_CHARS :]
                if tag in ("a", "area") and (href := attributes.get("href")):
                    link = href, len(seen), page.images
                if declared or link:
                    look = _look_under(look, declared, link is not None)
                if is_block := tag in _BLOCKS and not look.removed:
                    seen.append("\0")
                if tag in _NOTED:
                    self._note(tag, attributes, look)
                stack.append((node, is_block, outer, above, link))
                node = node.first_child
                continue
            node = node.next

    def _note(self, tag: str, attributes: dict[str, str | None], look: _Look) -> None:
        if tag == "img":
            self.page.images += not look.removed and attributes.get("width") not in ("0", "1")
        elif tag == "input":
            self.page.asks_password |= (attributes.get("type") or "").lower() == "password"
        elif tag == "base":
            self._base = self._base or (attributes.get("href") or "")[:MAX_URL_CHARS]
        elif action := attributes.get("action"):
            self._add_link(action, "", look, self.page.images)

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
    tags = html.count("<")
    tree = LexborHTMLParser(_simplify(html, tags, max_tags))
    reader = _Reader(tree, STYLE_CHARS_A_TAG * max_tags)
    reader.walk(tree.root)
    page = reader.page
    # The parser lets no NUL into text, so it can mark the ends of blocks.
    blocks = filter(None, map(str.strip, "".join(reader.seen).split("\0")))
    page.text = "\n".join([" ".join(block.split()) for block in blocks])
    page.hidden_text = " ".join(filter(None, map(str.strip, reader.unseen)))
    page.tags = tags
    return page
