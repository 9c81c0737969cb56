"""One line an event on standard error, with values escaped so that mail cannot forge a line."""

import json
import os
import re
from functools import cached_property
from typing import Any

_BARE_VALUE = re.compile(r"[!#-<>-\[\]-~]+")


def _logfmt(_logger: Any, _method: str, event: dict[str, Any]) -> str:
    first = {key: event.pop(key) for key in ("time", "level", "event")}
    pairs = ((key, str(value)) for key, value in (first | event).items())
    return " ".join(
        f"{key}={text if _BARE_VALUE.fullmatch(text) else json.dumps(text)}" for key, text in pairs
    )


class _StandardError:
    def write(self, line: str) -> None:
        """One system call, so that processes do not interleave. A lost log must not stop mail."""
        try:
            os.write(2, line.encode() + b"\n")
        except OSError:
            return

    info = warning = error = write


class _Log:
    """Imports structlog at the first event: `scan` seldom logs, and must start quickly."""

    format = "logfmt"

    @cached_property
    def _logger(self) -> Any:
        import structlog

        processors: list[Any] = [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.processors.JSONRenderer() if self.format == "json" else _logfmt,
        ]
        return structlog.wrap_logger(_StandardError(), processors, structlog.BoundLogger).bind()

    def __getattr__(self, level: str) -> Any:
        return getattr(self._logger, level)


log = _Log()


def describe_bug(error: BaseException) -> str:
    """The kind and place of an exception. Its text is left out, since it may quote mail."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" at {frame.tb_frame.f_code.co_filename}:{frame.tb_lineno}" if frame else ""
    return type(error).__name__ + place
