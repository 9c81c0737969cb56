"""One line an event on standard error, with values escaped so that mail cannot forge a line."""

import json
import os
import re
from typing import Any

import structlog
from structlog.typing import EventDict

log = structlog.get_logger()

_BARE_VALUE = re.compile(r"[!#-<>-\[\]-~]+")


def _logfmt(_logger: Any, _method: str, event: EventDict) -> str:
    first = {key: event.pop(key) for key in ("time", "level", "event")}
    pairs = ((key, str(value)) for key, value in (first | dict(event)).items())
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


def configure_logging(log_format: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.processors.JSONRenderer() if log_format == "json" else _logfmt,
        ],
        logger_factory=lambda *_: _StandardError(),
    )


def describe_bug(error: BaseException) -> str:
    """The kind and place of an exception. Its text is left out, since it may quote mail."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" at {frame.tb_frame.f_code.co_filename}:{frame.tb_lineno}" if frame else ""
    return type(error).__name__ + place
