"""Owns the socket and the signals, and keeps the milter processes and a local worker running.

It has no threads and never calls libmilter, so it can fork safely, and the processes share the
model's memory. HUP or a new model reloads; TERM and INT let messages in progress finish.
"""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from milterguard.errors import MilterguardError
from milterguard.log import describe_bug, log
from milterguard.milter.process import DRAIN_TIMEOUT_S, run_process
from milterguard.models.registry import serving_stamp
from milterguard.scan import Scanner
from milterguard.sockets import listening

RESTART_DELAY_S = 0.5
MAX_WORKER_DELAY_S = 600.0

_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD}
_FIXED_AT_START = ("milter_socket", "socket_mode", "socket_group", "processes", "log_format")


class _LocalWorker:
    """Restarted when it ends, ever more slowly if it cannot start, as without its encoder."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._started = self._next_start = 0.0
        self._delay_s = RESTART_DELAY_S

    def keep_running(self) -> None:
        now = time.monotonic()
        if self._process and (status := self._process.poll()) is not None:
            was_healthy = status < 0 or now - self._started > MAX_WORKER_DELAY_S
            self._delay_s = 1 if was_healthy else min(MAX_WORKER_DELAY_S, 30 + 2 * self._delay_s)
            self._process, self._next_start = None, now + self._delay_s
            log.warning(
                "worker-ended", status=status, retry_s=self._delay_s, effect="layer 1 decides alone"
            )
        if self._process is None and now >= self._next_start:
            # The worker ends when its standard input does, so it cannot outlive the supervisor.
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, process_group=0)
            self._started = now

    def close_pipe(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    def stop(self) -> None:
        self.close_pipe()
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self._process.kill()


class Supervisor:
    def __init__(
        self, load: Callable[[], Scanner], worker_command: Sequence[str] | None, keeps_counts: bool
    ) -> None:
        self._load, self._keeps_counts = load, keeps_counts
        self.scanner = load()
        self._stamp = serving_stamp(self.scanner.settings)
        self._worker = _LocalWorker(worker_command) if worker_command else None
        self._controls: dict[int, int] = {}  # process id to its pipe

    def run(self) -> None:
        settings = self.scanner.settings
        count = settings.processes or len(os.sched_getaffinity(0))
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        with listening(
            settings.milter_socket, settings.socket_mode, settings.socket_group
        ) as listener:
            self._announce("ready", socket=str(settings.milter_socket), processes=count)
            while True:
                while len(self._controls) < count:
                    self._fork(listener)
                if self._worker:
                    self._worker.keep_running()
                received = signal.sigtimedwait(_SIGNALS, 1.0)
                if received and received.si_signo in (signal.SIGTERM, signal.SIGINT):
                    break
                stamp, self._stamp = self._stamp, serving_stamp(self.scanner.settings)
                if stamp != self._stamp or (received and received.si_signo == signal.SIGHUP):
                    self._reload()
                for process, status in self._reap():
                    log.error("process-ended", pid=process, status=status, effect="replacing it")
                    time.sleep(RESTART_DELAY_S)
        self._stop()

    def _announce(self, event: str, **fields: object) -> None:
        promise = " ".join(self.scanner.policy.promise())
        log.info(event, **fields, model=self.scanner.bundle.id, promise=promise)

    def _fork(self, listener: socket.socket) -> None:
        reading, writing = os.pipe()
        if process := os.fork():
            os.close(reading)
            self._controls[process] = writing
            return
        try:
            os.setpgid(0, 0)  # out of the reach of Ctrl-C
            for pipe in (writing, *self._controls.values()):
                os.close(pipe)
            if self._worker:
                self._worker.close_pipe()
            run_process(listener, reading, self.scanner, self._load, self._keeps_counts)
        except BaseException as error:
            log.error("milter-failed", error=describe_bug(error))
            os._exit(1)
        os._exit(0)

    def _reload(self) -> None:
        try:
            scanner = self._load()
        except MilterguardError as error:
            log.error("reload-refused", problem=str(error), effect="the old settings stay in force")
            return
        old, self.scanner = self.scanner.settings, scanner
        if (old.model, old.state_dir) != (scanner.settings.model, scanner.settings.state_dir):
            self._stamp = serving_stamp(scanner.settings)
        for name in _FIXED_AT_START:
            if getattr(old, name) != getattr(scanner.settings, name):
                log.warning("restart-needed", setting=name.removeprefix("milter_"))
        for pipe in self._controls.values():
            with suppress(BrokenPipeError):
                os.write(pipe, b"r")
        self._announce("reloaded")

    def _reap(self) -> list[tuple[int, int]]:
        ended = [result for pid in self._controls if (result := os.waitpid(pid, os.WNOHANG))[0]]
        for process, _ in ended:
            os.close(self._controls.pop(process))
        return [(process, os.waitstatus_to_exitcode(status)) for process, status in ended]

    def _stop(self) -> None:
        for pipe in self._controls.values():
            os.close(pipe)
        running, deadline = set(self._controls), time.monotonic() + DRAIN_TIMEOUT_S + 2
        while running and time.monotonic() < deadline:
            signal.sigtimedwait({signal.SIGCHLD}, 0.1)
            running = {pid for pid in running if not os.waitpid(pid, os.WNOHANG)[0]}
        for process in running:
            os.kill(process, signal.SIGKILL)
        if self._worker:
            self._worker.stop()
        log.info("stopped")
