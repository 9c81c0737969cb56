"""One MTA connection. Callbacks only collect bytes; the end of the message applies a verdict.

An exception in a no-reply callback would stall the SMTP session until the MTA's timeout, so every
callback catches everything and the failure is answered at the end of the message.
"""

import ipaddress
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import Milter

from milterguard.config import Settings
from milterguard.errors import LimitError
from milterguard.feedback.activity import Cell, Tally
from milterguard.log import describe_bug, log
from milterguard.message.mime import MAX_MESSAGE_BYTES, TOO_LARGE
from milterguard.policy.headers import OUR_HEADERS, Header, unscanned_headers, verdict_headers
from milterguard.policy.verdict import Action
from milterguard.scan import Scanner

Fields = dict[str, Any]


@dataclass
class Shared:
    """What the connections of one process have in common."""

    scanner: Scanner
    tally: Tally = field(default_factory=Tally)
    busy: set[object] = field(default_factory=set)  # the sessions that are inside a message


@dataclass
class _Incoming:
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0
    in_body: bool = False
    forged: Counter[str] = field(default_factory=Counter)
    authenticated: bool = False
    failure: Exception | None = None

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size <= MAX_MESSAGE_BYTES:
            self.chunks.append(chunk)
        else:
            self.chunks.clear()

    def raw(self) -> bytes:
        if self.failure:
            raise self.failure
        if self.size > MAX_MESSAGE_BYTES:
            raise LimitError(TOO_LARGE)
        return b"".join(self.chunks)


def _collecting(callback: Callable[..., None]) -> Any:
    @wraps(callback)
    def guarded(session: "Session", *arguments: Any) -> Any:
        try:
            callback(session, *arguments)
        except Exception as error:
            session.incoming.failure = error
        return Milter.CONTINUE

    return Milter.decode("bytes")(Milter.noreply(guarded))


@Milter.header_leading_space
class Session(Milter.Base):  # type: ignore[misc]
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._client = ""
        self.incoming = _Incoming()

    @_collecting
    def connect(self, _hostname: str, _family: int, address: Any) -> None:
        self._client = address[0] if isinstance(address, tuple) else ""

    @_collecting
    def envfrom(self, *_arguments: bytes) -> None:
        self._shared.busy.add(self)
        self.incoming = _Incoming()
        self.incoming.authenticated = bool(self._macro("{auth_authen}"))

    @_collecting
    def header(self, name: str, value: bytes) -> None:
        if name.lower() in OUR_HEADERS:
            self.incoming.forged[name.lower()] += 1
        space = b"" if self._protocol & Milter.P_HDR_LEADSPC else b" "
        folded = value.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        self.incoming.add(b"%b:%b%b\r\n" % (name.encode(), space, folded))

    @_collecting
    def body(self, chunk: bytes) -> None:
        if not self.incoming.in_body:
            self.incoming.in_body = True
            self.incoming.add(b"\r\n")
        self.incoming.add(chunk)

    def eom(self) -> Any:
        started, scanner = time.monotonic(), self._shared.scanner
        try:
            reply, fields = self._decide(scanner)
        except Exception as error:
            reply, fields = self._fail(scanner.settings), {"action": "unscanned"}
            fields |= {"on_error": scanner.settings.on_error, "error": describe_bug(error)}
        write = log.error if "error" in fields else log.info
        elapsed_ms = round(1000 * (time.monotonic() - started), 1)
        queue_id, size = self._macro("i") or "NOQUEUE", self.incoming.size
        write("verdict", queue_id=queue_id, **fields, size=size, elapsed_ms=elapsed_ms)
        self.abort()
        return reply

    def abort(self) -> Any:
        self.incoming = _Incoming()
        self._shared.busy.discard(self)
        return Milter.CONTINUE

    close = abort

    def _decide(self, scanner: Scanner) -> tuple[Any, Fields]:
        if exemption := self._exemption(scanner.settings):
            self._replace_headers([])
            return Milter.CONTINUE, {"action": "skip", "reasons": exemption}
        try:
            measured = scanner.measure(self.incoming.raw())
        except LimitError as error:
            self.setreply("552", "5.3.4", str(error))
            return Milter.REJECT, {"action": "refuse", "reasons": str(error)}
        verdict = scanner.judge(measured)
        band = scanner.bands.of(measured.layer1_log_odds if measured else verdict.score)
        self._shared.tally.add(Cell(scanner.bands.name, verdict.action.value, band))
        self._replace_headers(verdict_headers(verdict))
        if verdict.action is Action.QUARANTINE:
            self.quarantine(f"milterguard: {verdict.kind}, score {verdict.score:.1f}")
        return Milter.CONTINUE, {
            "action": verdict.action.value,
            "score": round(verdict.score, 2),
            "kind": verdict.kind,
            "layer": verdict.layer,
            "model": verdict.model,
            "reasons": ",".join(verdict.reasons) or "none",
        }

    def _fail(self, settings: Settings) -> Any:
        """If even the headers cannot be put right, the sender is asked to try again."""
        try:
            if settings.on_error == "accept":
                self._replace_headers(unscanned_headers("internal-error"))
                return Milter.CONTINUE
            self.setreply("451", "4.3.0", "the mail filter failed; try again later")
        except Exception:
            pass
        return Milter.TEMPFAIL

    def _exemption(self, settings: Settings) -> str | None:
        if self.incoming.authenticated and not settings.scan_authenticated:
            return "authenticated"
        if settings.trusted_networks and self._client:
            client = ipaddress.ip_address(self._client)
            client = getattr(client, "ipv4_mapped", None) or client
            if any(client in network for network in settings.trusted_networks):
                return "trusted-network"
        return None

    def _replace_headers(self, headers: list[Header]) -> None:
        """Deletes from the highest index down, and before inserting, or forged copies survive."""
        while self.incoming.forged:
            name, count = self.incoming.forged.popitem()
            for index in range(count, 0, -1):
                self.chgheader(name, index, "")
        space = " " if self._protocol & Milter.P_HDR_LEADSPC else ""
        for name, value in reversed(headers):
            self.addheader(name, space + value, 0)

    def _macro(self, name: str) -> str:
        try:
            return self.getsymval(name) or ""
        except UnicodeDecodeError:
            return "undecodable"
