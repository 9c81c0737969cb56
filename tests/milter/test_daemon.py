import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from milterguard.config import SocketAddress
from milterguard.replay.client import MilterClient, send_to_milter
from milterguard.replay.daemons import running
from milterguard.replay.postfix import free_port
from milterguard.sockets import is_listening
from tests.support.mail import HAM, JUNK, mail

FORGED = b"X-Spam-Flag: NO\r\nx-spam-flag: NO\r\n"


class Daemon:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.address = SocketAddress(folder / "milter.sock")
        self.config, self.log = folder / "m.yaml", folder / "log"

    def start(self, settings="", *options):
        self.config.write_text(f"state_dir: .\nprocesses: 2\n{settings}")
        command = ["serve", "--config", str(self.config), *options]
        self.process = self.stack.enter_context(running(command, self.log))

    def children(self):
        pid = self.process.pid
        return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def action(self, raw):
        return send_to_milter(self.address, raw, 1).action

    def client(self, *arguments):
        return self.stack.enter_context(closing(MilterClient(self.address, *arguments)))


@pytest.fixture
def daemon(folder):
    with ExitStack() as stack:
        yield Daemon(folder, stack)


def ask(client, raw, login=""):
    client.begin(raw, "Q1", login)
    return client.finish()


def test_state_is_reset_between_messages_of_a_connection(daemon):
    daemon.start()
    client = daemon.client()
    first, second = ask(client, FORGED + JUNK), ask(client, HAM)
    assert first.deleted == [("x-spam-flag", 2), ("x-spam-flag", 1)]
    assert (second.deleted, second.added[0][1].split(";")[0]) == ([], " accept")


def test_one_log_line_a_message_without_its_text(daemon):
    daemon.start("log_format: json")
    ask(daemon.client(), mail("confidential", "confidential too"))
    entries = [json.loads(line) for line in daemon.log.read_text().splitlines()]
    assert [entry["queue_id"] for entry in entries if entry["event"] == "verdict"] == ["Q1"]
    assert "confidential" not in daemon.log.read_text()


def test_only_listed_networks_are_trusted_and_still_lose_forged_headers(daemon):
    daemon.start("trusted_networks: [198.51.100.0/24]\nscan_authenticated: true")
    trusted = ask(daemon.client("::ffff:198.51.100.7"), FORGED + JUNK)
    assert (trusted.added, len(trusted.deleted)) == ([], 2)
    assert ("X-Spam", " Yes") in ask(daemon.client("127.0.0.1"), JUNK, login="pat").added


def test_message_past_the_size_limit_is_refused_by_name(daemon):
    daemon.start()
    answer = ask(daemon.client(), HAM + (b"x" * 1_022 + b"\r\n") * 65_536)
    assert answer.text == "552 5.3.4 message is larger than the limit of 64 MiB"


def test_reload_swaps_settings_or_keeps_the_old_ones(daemon, eventually):
    daemon.start()
    client = daemon.client()
    client.begin(JUNK, "Q1")
    daemon.config.write_text("budgets: {tag: lots}")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reload-refused" in daemon.log.read_text())
    assert daemon.action(JUNK) == "tag"
    daemon.config.write_text("state_dir: .\nthresholds: {quarantine: 0.9}")
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: daemon.action(JUNK) == "quarantine")
    assert client.finish().reply == b"c"


def test_stop_lets_a_message_in_progress_finish(daemon, eventually):
    daemon.start()
    client = daemon.client()
    ask(client, HAM)
    client.begin(JUNK, "Q2")
    daemon.process.terminate()
    eventually(lambda: len(daemon.children()) == 1)
    assert ("X-Spam", " Yes") in client.finish().added
    assert daemon.process.wait(20) == 0
    assert not daemon.address.path.exists()


def test_dead_processes_are_replaced(daemon, eventually):
    daemon.start()
    for pid in eventually(lambda: len(found := daemon.children()) == 2 and found):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: daemon.action(HAM) == "accept")
    eventually(lambda: len(daemon.children()) == 2)


def test_processes_end_with_a_killed_supervisor_and_the_path_is_reusable(daemon, eventually):
    daemon.start()
    daemon.process.kill()
    eventually(lambda: not is_listening(daemon.address))
    daemon.start()
    assert daemon.action(HAM) == "accept"


def test_second_daemon_does_not_take_the_socket_over(daemon, cli):
    daemon.start()
    assert stat.S_IMODE(daemon.address.path.stat().st_mode) == 0o660
    assert "another process is listening" in cli("serve", status=2).err
    assert daemon.action(HAM) == "accept"


def test_tcp_socket(daemon):
    daemon.address = SocketAddress(None, "127.0.0.1", free_port())
    daemon.start("", "--socket", str(daemon.address))
    assert daemon.action(JUNK) == "tag"


def test_without_network_or_encoder_layer_1_filters_and_says_why(daemon, eventually, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(daemon.folder / "empty"))
    daemon.start("", "--worker")
    eventually(lambda: "layer 1 decides alone" in daemon.log.read_text())
    assert "cannot load the encoder" in daemon.log.read_text()
    assert daemon.action(JUNK) == "tag"


@pytest.mark.parametrize("broken", ["scan.Scanner.scan", "milter.session._Incoming.add"])
@pytest.mark.parametrize("on_error", ["accept", "tempfail"])
def test_bug_in_any_callback_gets_the_configured_answer(daemon, eventually, broken, on_error):
    daemon.config.write_text(f"state_dir: .\non_error: {on_error}")
    program = (
        f"import milterguard.cli.serve; milterguard.{broken} = lambda *_: int('confidential');"
        f"milterguard.cli.main(['serve', '--config', '{daemon.config}'])"
    )
    process = subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE)
    try:
        eventually(lambda: is_listening(daemon.address))
        answer = ask(daemon.client(), FORGED + JUNK)
    finally:
        process.terminate()
        log = process.communicate()[1].decode()
    if on_error == "accept":
        assert answer.added == [("X-Milterguard", " unscanned; reasons=internal-error")]
        assert (answer.reply, len(answer.deleted)) == (b"c", 2)
    else:
        assert answer.text.startswith("451 4.3.0")
    assert "action=unscanned" in log and "ValueError" in log and "confidential" not in log
