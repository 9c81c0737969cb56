import smtplib


def test_postfix_relays_to_no_real_recipient(postfix_site):
    postfix_site.start()
    with smtplib.SMTP("127.0.0.1", postfix_site.mta.port, "client.invalid") as smtp:
        smtp.ehlo()
        smtp.mail("a@sender.invalid")
        assert smtp.rcpt("pat@example.org")[0] == 554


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
