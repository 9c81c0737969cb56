"""A YAML file to `Settings`. Unknown and repeated keys are errors, never ignored."""

import difflib
from dataclasses import Field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from milterguard.config.settings import Settings
from milterguard.config.values import SocketAddress
from milterguard.errors import ConfigError

SYSTEM_FILE = Path("/etc/milterguard/milterguard.yaml")
_NULL_TAG = "tag:yaml.org,2002:null"


def load_settings(file: Path | None = None, **overrides: Any) -> Settings:
    """The named file, else the system's if there is one, under any overrides that are not None."""
    file = file or (SYSTEM_FILE if SYSTEM_FILE.exists() else None)
    settings = _read_file(file) if file else Settings()
    return replace(
        settings, **{key: value for key, value in overrides.items() if value is not None}
    )


def _read_file(file: Path) -> Settings:
    try:
        root = yaml.compose(file.read_bytes(), yaml.SafeLoader)
        settings: Settings = _section(Settings, root, "", file.absolute().parent)
    except OSError as error:
        raise ConfigError(f"{file}: cannot read the settings: {error.strerror}") from None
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
    return settings


def _section(kind: Any, node: yaml.Node | None, prefix: str, folder: Path) -> Any:
    known = {field.name: field for field in fields(kind)}
    if node is None or node.tag == _NULL_TAG:
        return kind()
    if not isinstance(node, yaml.MappingNode):
        place = prefix.rstrip(".") or "top level"
        raise ValueError(f"{place}: expected lines of `key: value` for {', '.join(known)}")
    found: dict[str, Any] = {}
    for key, value in node.value:
        name = str(key.value)
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"
            shown = name if name.isascii() and name.isprintable() else ascii(name)
            raise ValueError(f"{prefix}{shown}: unknown setting; {hint}")
        if name in found:
            raise ValueError(f"{prefix}{name}: set twice; remove line {key.start_mark.line + 1}")
        found[name] = _value(known[name], value, prefix + name, folder)
    try:
        return kind(**{name: value for name, value in found.items() if value is not None})
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from None


def _value(field: Field[Any], node: yaml.Node, place: str, folder: Path) -> Any:
    if is_dataclass(field.default_factory):
        return _section(field.default_factory, node, place + ".", folder)
    if node.tag == _NULL_TAG:
        return None
    if field.default == ():
        items = node.value if isinstance(node, yaml.SequenceNode) else [node]
        return tuple(_scalar(field, item, place, folder) for item in items)
    return _scalar(field, node, place, folder)


def _scalar(field: Field[Any], node: yaml.Node, place: str, folder: Path) -> Any:
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError(f"{place}: expected a single value")
    try:
        value = field.metadata["read"](node.value.strip())
    except ValueError as error:
        # A refused URL may hold a password.
        got = "" if field.name == "url" else f", got {node.value!r}"
        raise ValueError(f"{place}: expected {error}{got}") from None
    if isinstance(value, SocketAddress) and value.path:
        return SocketAddress(folder / value.path)
    return folder / value if isinstance(value, Path) else value
