"""A YAML file to typed sections. Unknown and repeated keys are errors, never ignored."""

import difflib
from collections.abc import Iterator
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

from milterguard.config.values import SocketAddress
from milterguard.errors import ConfigError

_NULL_TAG = "tag:yaml.org,2002:null"

Section = TypeVar("Section")


def read_yaml(kind: type[Section], file: Path) -> Section:
    try:
        root = yaml.compose(file.read_bytes(), yaml.SafeLoader)
        section: Section = _section(kind, root, "", file.absolute().parent)
    except OSError as error:
        raise ConfigError(f"{file}: cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
            hint = "; the file holds no-break spaces, so retype them as plain ones"
        raise ConfigError(f"{file}: line {line}: not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file}: not readable as text; save it as UTF-8") from None
    except ValueError as error:
        raise ConfigError(f"{file}: {error}") from None
    return section


def _entries(node: yaml.Node, prefix: str, keys: str) -> Iterator[tuple[str, yaml.Node]]:
    if not isinstance(node, yaml.MappingNode):
        raise ValueError(
            f"{prefix.rstrip('.') or 'top level'}: expected lines of `key: value`{keys}"
        )
    seen = set()
    for key, value in node.value:
        name = str(key.value)
        if name in seen:
            raise ValueError(f"{prefix}{name}: set twice; remove line {key.start_mark.line + 1}")
        seen.add(name)
        yield name, value


def _section(kind: Any, node: yaml.Node | None, prefix: str, folder: Path) -> Any:
    known = {field.name: field for field in fields(kind)}
    is_empty = node is None or node.tag == _NULL_TAG
    found: dict[str, Any] = {}
    for name, value in (
        _entries(node, prefix, f" for {', '.join(known)}") if node and not is_empty else ()
    ):
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"
            shown = name if name.isascii() and name.isprintable() else ascii(name)
            raise ValueError(f"{prefix}{shown}: unknown setting; {hint}")
        if value.tag != _NULL_TAG:
            found[name] = _value(known[name], value, prefix + name, folder)
    try:
        return kind(**found)
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from None


def _value(field: Field[Any], node: yaml.Node, place: str, folder: Path) -> Any:
    """A field's default gives its shape: one value, a list of them, or lists by name."""

    def item(one: yaml.Node, where: str) -> Any:
        reader = field.metadata.get("read", field.default_factory)
        if is_dataclass(reader):
            return _section(reader, one, where + ".", folder)
        return _scalar(field, one, where, folder)

    def items(several: yaml.Node, where: str) -> tuple[Any, ...]:
        nodes = several.value if isinstance(several, yaml.SequenceNode) else [several]
        numbered = is_dataclass(field.metadata["read"])
        return tuple(
            item(one, f"{where}.{number}" if numbered else where)
            for number, one in enumerate(nodes, 1)
        )

    if field.default_factory is dict:
        entries = _entries(node, place + ".", "")
        return {name: items(value, f"{place}.{name}") for name, value in entries}
    return items(node, place) if field.default == () else item(node, place)


def _scalar(field: Field[Any], node: yaml.Node, place: str, folder: Path) -> Any:
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError(f"{place}: expected a single value; put any brackets in quotes")
    try:
        value = field.metadata["read"](node.value.strip())
    except ValueError as error:
        # A refused URL may hold a password.
        got = "" if field.name == "url" else f", got {node.value!r}"
        raise ValueError(f"{place}: expected {error}{got}") from None
    if isinstance(value, SocketAddress) and value.path:
        return SocketAddress(folder / value.path)
    return folder / value if isinstance(value, Path) else value
