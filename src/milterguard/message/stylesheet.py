"""Applies a page's style sheets while its tree is walked, at a bounded cost for each element.

It knows tag, class, id and descendant selectors. A general engine can be made to take cubic time.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from milterguard.message.css import COMMENT, MAX_STYLE_CHARS

MAX_SELECTORS = 2_000
MAX_RULES_A_NAME = 8  # the last ones, which would win
MAX_CLASSES = 8  # of one element

_RELEVANT = re.compile(r"display|visibility|opacity|font|color|background|overflow|clip|-\d{3}")
_EVERY_SCREEN = re.compile(r"@media\s+(?:only\s+)?(?:all|screen)")
_PLAIN_SELECTOR = re.compile(r"[\w\s.#>*-]{1,200}")
_NAME = re.compile(r"[.#]?[\w-]+")
_BLOCK = re.compile(r"([^{}]*+)([{}]|\Z)")


class _Rule(NamedTuple):
    rank: tuple[int, ...]  # specificity, then order
    own: frozenset[str]
    above: frozenset[str]
    declarations: str


def _is_conditional(prelude: str) -> bool:
    return prelude.startswith("@") and not _EVERY_SCREEN.fullmatch(prelude)


def _rules(sheet: str) -> Iterator[tuple[str, str]]:
    """Selectors and declarations. Rules for some screens only are layout, not concealment."""
    sheet = COMMENT.sub("", sheet.lower()).replace("<!--", "").replace("-->", "")
    open_blocks: list[str] = []
    conditional = 0
    for block in islice(_BLOCK.finditer(sheet), 10 * MAX_SELECTORS):
        text, brace = block.groups()
        if brace == "{":
            open_blocks.append(text.rpartition(";")[2].strip())
            conditional += _is_conditional(open_blocks[-1])
        elif open_blocks:
            prelude = open_blocks.pop()
            conditional -= _is_conditional(prelude)
            if not conditional and _RELEVANT.search(text):
                for selector in filter(_PLAIN_SELECTOR.fullmatch, prelude.split(",")):
                    yield selector, text[:MAX_STYLE_CHARS]


class Stylesheet:
    def __init__(self, sheet: str) -> None:
        self._by_name: dict[str, list[_Rule]] = {}
        for order, (selector, declarations) in enumerate(islice(_rules(sheet), MAX_SELECTORS)):
            above, _, subject = " ".join(selector.replace(">", " ").split()).rpartition(" ")
            own = _NAME.findall(subject) or ["*"]
            rank = (selector.count("#"), selector.count("."), order)
            rule = _Rule(rank, frozenset(own), frozenset(_NAME.findall(above)), declarations)
            self._by_name.setdefault(own[-1], []).append(rule)
        self._open: list[list[str]] = []
        self._open_names: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def enter(self, tag: str, attributes: dict[str, str | None]) -> str:
        """The element's declarations, the more specific last. Pair each call with `leave`."""
        names = [tag, "*"]
        if classes := attributes.get("class"):
            names += [f".{name}" for name in classes.lower().split()[:MAX_CLASSES]]
        if identifier := attributes.get("id"):
            names.append(f"#{identifier.lower()}")
        matched = [
            rule
            for name in names
            if name in self._by_name
            for rule in self._by_name[name][-MAX_RULES_A_NAME:]
            if rule.own.issubset(names) and all(map(self._open_names.get, rule.above))
        ]
        self._open.append(names)
        for name in names:
            self._open_names[name] += 1
        if not matched:
            return ""
        return ";".join(rule.declarations for rule in sorted(matched))[-MAX_STYLE_CHARS:]

    def leave(self) -> None:
        for name in self._open.pop():
            self._open_names[name] -= 1
