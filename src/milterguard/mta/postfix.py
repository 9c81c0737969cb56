"""Postfix, through its own commands."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from subprocess import CompletedProcess

from milterguard.config import SocketAddress, values
from milterguard.errors import MtaError
from milterguard.mta.programs import find_program, run_program

IDS_A_COMMAND = 200
REQUEUE_AFTER_S = 86_400

_MILTER = re.compile(r"\b(?:unix|local|inet):[^\s,{}]+")


class Postfix:
    name = "Postfix"

    def __init__(self, config: Path) -> None:
        self.config = config.absolute()  # postsuper refuses a relative one

    def command(self, program: str, *arguments: str) -> list[str]:
        return [find_program(program), "-c", str(self.config), *arguments]

    def _run(self, program: str, *arguments: str) -> CompletedProcess[bytes]:
        return run_program(self.command(program, *arguments))

    def setting(self, name: str, options: str = "-xh") -> str:
        return self._run("postconf", options, name).stdout.decode(errors="replace").strip()

    @cached_property
    def queue_folder(self) -> Path:
        return Path(self.setting("queue_directory"))

    @cached_property
    def is_chrooted(self) -> bool:
        """Whether any smtpd is. An empty field means yes below compatibility level 1."""
        lines = self._run("postconf", "-M").stdout.decode(errors="replace").splitlines()
        yes = ("y", "-") if self.setting("compatibility_level") == "0" else ("y",)
        return any(row[4] in yes for row in map(str.split, lines) if row[7:8] == ["smtpd"])

    def services_overriding_milters(self) -> dict[str, str]:
        lines = self.setting("*/*/smtpd_milters", "-xP").splitlines()
        return {line.partition("/")[0]: line.partition("=")[2] for line in lines}

    def milters(self, listed: str | None = None) -> list[SocketAddress]:
        """Where smtpd's milters lie, as seen from outside any chroot."""
        addresses = []
        for written in _MILTER.findall(self.setting("smtpd_milters") if listed is None else listed):
            try:
                address = values.socket_address(written)
            except ValueError:  # a port by its service name
                continue
            if path := address.path:
                inside = path.relative_to(path.anchor) if self.is_chrooted else path
                address = SocketAddress(self.queue_folder / inside)
            addresses.append(address)
        return addresses

    def spelling(self, address: SocketAddress) -> str | None:
        """How main.cf names this socket; None if it is out of a chrooted smtpd's sight."""
        if not address.path:
            return str(address)
        path, queue = address.path.resolve(), self.queue_folder.resolve()
        if path.is_relative_to(queue):
            return f"unix:{path.relative_to(queue)}"
        return None if self.is_chrooted else f"unix:{path}"

    def held_ids(self) -> set[str]:
        lines = self._run("postqueue", "-j").stdout.decode(errors="replace").split("\n")
        entries = (json.loads(line, strict=False) for line in lines if line)
        return {entry["queue_id"] for entry in entries if entry["queue_name"] == "hold"}

    def headers(self, queue_ids: Sequence[str]) -> bytes:
        batches = (
            queue_ids[at : at + IDS_A_COMMAND] for at in range(0, len(queue_ids), IDS_A_COMMAND)
        )
        return b"".join(self._run("postcat", "-hq", *batch).stdout for batch in batches)

    def read(self, queue_id: str) -> bytes:
        return self._run("postcat", "-bhq", queue_id).stdout

    def release(self, queue_id: str, age_s: float) -> None:
        """Old mail is queued anew: past the queue's lifetime, one failure would bounce it."""
        if age_s < REQUEUE_AFTER_S:
            self._run("postsuper", "-H", queue_id)
            self._nudge("postqueue", "-i", queue_id)
        else:
            self._run("postsuper", "-r", queue_id, "hold")
            self._nudge("postkick", "public", "pickup", "W")

    def _nudge(self, program: str, *arguments: str) -> None:
        try:
            self._run(program, *arguments)
        except MtaError:  # Postfix is stopped, and delivers it when it starts
            return

    def delete(self, queue_id: str) -> None:
        self._run("postsuper", "-d", queue_id, "hold")
