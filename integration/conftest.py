"""A real Postfix, milter and sink for each scenario."""

import itertools
import re
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pytest

from milterguard.policy.headers import parse_verdict_header
from milterguard.replay.daemons import running
from milterguard.replay.postfix import PrivatePostfix
from milterguard.replay.relay import Sink, collect, recipient_for, submit


@dataclass
class Result:
    code: int
    reply: str
    message: bytes | None = None
    held: bool = False

    def headers(self, name):
        head = self.message.replace(b"\r\n", b"\n").partition(b"\n\n")[0].decode("latin-1")
        return re.findall(rf"(?im)^{name}: ?(.*(?:\n\t.*)*)", head)

    @property
    def verdict(self):
        (value,) = self.headers("X-Milterguard")
        return parse_verdict_header(value)


class Site:
    def __init__(self, stack):
        self.stack = stack
        self.postfix = stack.enter_context(closing(PrivatePostfix()))
        self.sink = stack.enter_context(closing(Sink()))
        self.folder = self.postfix.folder
        self._numbers = itertools.count()

    def start(self, settings="", *options, upstream=""):
        (self.folder / "m.yaml").write_text(f"state_dir: .\nsocket_mode: 666\n{settings}")
        self.milter = self.run("serve", "milter.log", *options)
        self.postfix.start(self.sink.port, f"{upstream} {self.postfix.milter_socket}")

    def run(self, command, log, *options):
        arguments = [command, "--config", str(self.folder / "m.yaml"), *options]
        return self.stack.enter_context(running(arguments, self.folder / log))

    def send(self, raw, login=""):
        recipient = recipient_for(next(self._numbers))
        code, reply = submit(self.postfix.port, raw, recipient, login)
        if code != 250:
            return Result(code, reply)
        return Result(code, reply, *collect(self.postfix, self.sink, recipient, reply.split()[-1]))


@pytest.fixture
def site():
    with ExitStack() as stack:
        yield Site(stack)
