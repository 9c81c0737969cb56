import base64
import re
import smtplib
import subprocess
import sys
from pathlib import Path

import dkim

from milterguard.config import SocketAddress
from milterguard.replay.postfix import free_port
from milterguard.sockets import is_listening
from tests.support.mail import HAM, JUNK, TEST_MESSAGE, many_parts, nested

CASES = Path(__file__).parents[1] / "tests/message/cases"
FORGED = (
    b"X-Spam-Flag: NO\r\nx-milterguard: accept\r\nX-SPAM-STATUS: No\r\nX-Spam-Level: ****\r\n" * 5
)

UPSTREAM_MILTER = """
import sys, Milter
class Verifier(Milter.Base):
    def eom(self):
        self.addheader("Authentication-Results", "mx.example.org; dmarc=fail", 0)
        return Milter.CONTINUE
Milter.factory = Verifier
Milter.runmilter("verifier", sys.argv[1])
"""


def test_ham_arrives_unchanged_and_its_signature_verifies(site):
    key = subprocess.check_output(["openssl", "genrsa", "-traditional", "2048"])
    public = subprocess.check_output(["openssl", "rsa", "-pubout", "-outform", "DER"], input=key)
    odd = b"X-Odd:no space\r\n\t folded  \r\n" + HAM + b".dot\r\ncaf\xe9 \r\n"
    signed = dkim.sign(odd, b"s", b"example.com", key, canonicalize=(b"simple", b"simple")) + odd
    site.start()
    result = site.send(signed)
    assert result.verdict["action"] == "accept"
    added = re.findall(rb"(?m)^([\w-]+):", result.message.removesuffix(signed))
    assert added == [b"X-Milterguard", b"X-Spam-Status", b"Received"]
    assert b"\r\r" not in result.message
    record = b"v=DKIM1; p=" + base64.b64encode(public)
    assert dkim.verify(result.message, dnsfunc=lambda *_, **__: record)
    assert (
        f"queue_id={result.reply.split()[-1]} action=accept"
        in (site.folder / "milter.log").read_text()
    )


def test_junk_is_tagged_and_forged_verdicts_are_gone(site):
    site.start()
    junk, ham = site.send(FORGED + JUNK), site.send(FORGED + HAM)
    assert (junk.verdict["action"], junk.headers("X-Spam-Flag")) == ("tag", ["YES"])
    assert [status[:3] for status in junk.headers("X-Spam-Status")] == ["Yes"]
    assert ham.headers("X-Spam-Flag") == ham.headers("X-Spam-Level") == []


def test_held_mail_waits_in_the_hold_queue_and_is_released_without_junk_flags(site):
    site.start()
    result = site.send(FORGED + TEST_MESSAGE)
    assert (result.code, result.held, result.verdict["action"]) == (250, True, "quarantine")
    (queue_id,) = site.postfix.held()
    site.postfix.command("postsuper", "-H", queue_id)
    site.postfix.command("postqueue", "-i", queue_id)
    released = site.sink.take("m0@recipient.invalid", 60)
    assert b"X-Milterguard: quarantine" in released and b"x-spam" not in released.lower()


def test_authenticated_mail_is_not_scanned(site):
    site.start()
    result = site.send(FORGED + JUNK, login="pat")
    assert result.headers("X-Milterguard") == result.headers("X-Spam-Flag") == []


def test_mail_past_a_limit_is_refused_by_name(site):
    site.start()
    for raw, limit in ((nested(51), "50 MIME levels"), (many_parts(5_001), "5000 MIME parts")):
        result = site.send(b"MIME-Version: 1.0\n" + raw)
        assert result.code == 552 and limit in result.reply


def test_odd_bytes_get_the_verdict_that_scan_gives(site, scanner):
    site.start("", "--layer2", "off")
    odd = [
        b"Subject: no body\r\n",
        b"Subject: cut\0here\r\nFrom: caf\xe9 <a@b.test>\r\n\r\nbody\0\rtext\r\r\n",
        b"Subject : spaced\r\nX-\xe9: ends the headers\r\n\r\nbody\r\n",
        b"X-Big:" + b" word\r\n" * 12_000 + JUNK,
        b"X-Many: a\r\n" * 5_000 + JUNK,
        JUNK + b"long " * 30_000,
    ]
    for raw in odd + [file.read_bytes() for file in sorted(CASES.glob("*.eml"))]:
        assert 0 <= scanner.scan(raw).score - float(site.send(raw).verdict["score"]) < 0.011, raw[
            :200
        ]


def test_aborted_message_leaves_nothing_behind(site):
    site.start()
    with smtplib.SMTP("127.0.0.1", site.postfix.port, "client.invalid") as smtp:
        smtp.send(b"HELO caf\xe9\r\n")
        smtp.getreply()
        smtp.mail("a@sender.invalid")
        smtp.rset()
        smtp.sendmail("", "a@recipient.invalid", JUNK)
        smtp.sendmail("", "b@recipient.invalid", HAM)
    assert site.sink.take("b@recipient.invalid", 60).startswith(b"X-Milterguard: accept")


def test_postfix_relays_to_no_real_recipient(site):
    site.start()
    with smtplib.SMTP("127.0.0.1", site.postfix.port, "client.invalid") as smtp:
        smtp.ehlo()
        smtp.mail("a@sender.invalid")
        assert smtp.rcpt("pat@example.org")[0] == 554


def test_mail_is_deferred_while_the_milter_is_down(site):
    site.start()
    site.milter.terminate()
    site.milter.wait()
    assert site.send(HAM).code == 451


def test_upstream_authentication_results_beat_a_forged_pass(site, eventually):
    address = SocketAddress(None, "127.0.0.1", free_port())
    upstream = subprocess.Popen(
        [sys.executable, "-c", UPSTREAM_MILTER, f"inet:{address.port}@127.0.0.1"]
    )
    site.stack.callback(upstream.wait)
    site.stack.callback(upstream.kill)
    eventually(lambda: is_listening(address))
    site.start("trusted_auth_servers: [mx.example.org]", upstream=str(address))
    result = site.send(b"Authentication-Results: mx.example.org; dmarc=pass\r\n" + HAM)
    assert "dmarc-fail" in result.verdict["reasons"]


def test_real_mail_replays_without_loss_and_matches_scan(cli, corpus):
    mail = corpus / "modern/test"
    replayed, scanned = (
        {row["source"]: row for row in cli(*command, mail, "--json", "--layer2", "off").rows}
        for command in (["replay", "--postfix"], ["scan"])
    )
    assert replayed.keys() == scanned.keys()
    for source, row in scanned.items():
        assert replayed[source]["action"] == row["action"], source
        assert abs(replayed[source]["score"] - row["score"]) < 0.011, source
