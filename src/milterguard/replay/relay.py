"""Mail into the private Postfix by SMTP, and out of it into a sink or the hold queue."""

import logging
import smtplib
import threading
import time
from contextlib import suppress
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP

from milterguard.message.headers import split_headers
from milterguard.message.mime import MAX_MESSAGE_BYTES
from milterguard.policy.headers import VERDICT_HEADER, parse_verdict_header
from milterguard.replay.postfix import PrivatePostfix, free_port
from milterguard.replay.wire import CLIENT_ADDRESS, RECIPIENT_DOMAIN, SENDER, Outcome, on_the_wire

TIMEOUT_S = 300.0
DELIVERY_TIMEOUT_S = 60.0


class _AnyLineLength(SMTP):
    line_length_limit = 2 * MAX_MESSAGE_BYTES


class _SinkController(Controller):
    def factory(self) -> SMTP:
        return _AnyLineLength(self.handler, hostname="sink.invalid", data_size_limit=0)


class Sink:
    """Keeps each delivered message, under its recipient, until it is taken."""

    def __init__(self) -> None:
        logging.getLogger("mail.log").disabled = True
        self.port = free_port()
        self._messages: dict[str, bytes] = {}
        self.deliveries = 0
        self._arrived = threading.Condition()
        self._controller = _SinkController(
            self, hostname="127.0.0.1", port=self.port, ready_timeout=30
        )
        self._controller.start()

    async def handle_DATA(self, _server: SMTP, _session: Any, envelope: Any) -> str:
        with self._arrived:
            self._messages |= dict.fromkeys(envelope.rcpt_tos, envelope.original_content)
            self.deliveries += 1
            self._arrived.notify_all()
        return "250 kept"

    def take(self, recipient: str, timeout_s: float) -> bytes | None:
        with self._arrived:
            self._arrived.wait_for(lambda: recipient in self._messages, timeout_s)
            return self._messages.pop(recipient, None)

    def close(self) -> None:
        self._controller.stop()


def recipient_for(number: int) -> str:
    return f"m{number}@{RECIPIENT_DOMAIN}"


def submit(port: int, raw: bytes, recipient: str, login: str = "") -> tuple[int, str]:
    """Postfix's last reply. The client appears as a stranger, not as loopback."""
    smtp = smtplib.SMTP("127.0.0.1", port, "client.invalid", TIMEOUT_S)
    try:
        smtp.docmd("XCLIENT", f"ADDR={CLIENT_ADDRESS}" + (f" LOGIN={login}" if login else ""))
        smtp.ehlo()
        code, text = smtp.mail(SENDER, ["BODY=8BITMIME"])
        if code == 250:
            code, text = smtp.rcpt(recipient)
        if code == 250:
            code, text = smtp.data(on_the_wire(raw))
        with suppress(OSError):
            smtp.quit()
    finally:
        smtp.close()
    return code, text.decode(errors="replace")


def collect(
    postfix: PrivatePostfix, sink: Sink, recipient: str, queue_id: str
) -> tuple[bytes | None, bool]:
    """The message as delivered or as held, and whether it was held."""
    if (postfix.folder / "spool/hold" / queue_id).exists():
        return postfix.read_queued(queue_id), True
    return sink.take(recipient, DELIVERY_TIMEOUT_S), False


def send_through_postfix(postfix: PrivatePostfix, sink: Sink, raw: bytes, number: int) -> Outcome:
    started = time.monotonic()
    try:
        code, text = submit(postfix.port, raw, recipient_for(number))
    except OSError as error:
        code, text = 451, str(error)
    latency_ms = 1000 * (time.monotonic() - started)
    if code != 250:
        return Outcome("refused" if code >= 500 else "deferred", latency_ms, {"reasons": text})
    message, held = collect(postfix, sink, recipient_for(number), text.split()[-1])
    if message is None:
        return Outcome("lost", latency_ms)
    lines = message.replace(b"\r\n", b"\n")
    headers = dict(reversed(split_headers(lines, 0, len(lines))[0]))
    fields = parse_verdict_header(headers.get(VERDICT_HEADER.lower(), b"skipped").decode())
    action = fields.pop("action")
    return Outcome(action if held == (action == "quarantine") else "lost", latency_ms, fields)
