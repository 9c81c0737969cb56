import json

from tests.support.mail import HAM, TEST_MESSAGE

BLOCK = "block: {senders: robin@example.com, action: quarantine}"
DAY_S = 86_400


def edit_record(site, queue_id, **changes):
    for file in (site.folder / "held").iterdir():
        if (record := json.loads(file.read_text()))["queue_id"] == queue_id:
            file.write_text(json.dumps(record | changes))


def listed(site):
    return [row["queue_id"] for row in site.cli("quarantine", "list", "--json")]


def test_held_mail_is_listed_shown_and_released_to_the_inbox(site):
    site.start(BLOCK)
    result = site.send(b"X-Spam-Flag: YES\r\n" + HAM.replace(b"Re: ", b"\x1b[2J[red]Re: "))
    assert (result.code, result.held, result.verdict["action"]) == (250, True, "quarantine")
    (row,) = site.cli("quarantine", "list", "--json")
    assert (row["queue_id"], row["reasons"][0]) == (result.queue_id, "blocked")
    assert (row["sender"], row["recipients"]) == ("replay@sender.invalid", [result.recipient])
    shown = site.cli("quarantine", "list") + site.cli("quarantine", "show", result.queue_id)
    assert "I pushed the fix" in shown and "[red]Re" in shown and "\x1b" not in shown
    assert f"The oldest is {result.queue_id}" in site.cli("status")
    assert "learned as ham" in site.cli("quarantine", "release", result.queue_id, "--learn")
    released = site.sink.take(result.recipient, 60)
    assert b"X-Milterguard: quarantine" in released and b"x-spam" not in released.lower()
    assert listed(site) == site.mta.held() == []
    assert site.cli("status", "--json")[0]["reports"]["ham"] == 1


def test_mail_held_past_the_queues_lifetime_is_still_delivered(site):
    site.start()
    result = site.send(TEST_MESSAGE)
    edit_record(site, result.queue_id, time=1e9)
    site.cli("quarantine", "release", result.queue_id)
    assert b"GTUBE" in site.sink.take(result.recipient, 90)


def test_message_that_took_over_a_queue_id_is_never_touched(site):
    site.start()
    other = site.send(TEST_MESSAGE).queue_id
    edit_record(site, other, token="0" * 16, time=1e9)  # now the record is an earlier message's
    assert listed(site) == []
    for action in ("show", "release", "delete"):
        assert "no message that milterguard held" in site.cli("quarantine", action, other, status=2)
    site.cli("quarantine", "delete", "ALL", status=2)
    assert "Deleted 0" in site.cli("quarantine", "expire", "--days", "0")
    assert site.mta.held() == [other]


def test_only_what_is_asked_for_is_deleted(site, eventually):
    site.start()
    old, named, young = (site.send(TEST_MESSAGE).queue_id for _ in range(3))
    edit_record(site, old, time=site.cli("quarantine", "list", "--json")[0]["time"] - 31 * DAY_S)
    assert "--days" in site.cli("quarantine", "expire", status=2)
    assert "Would delete 1" in site.cli("quarantine", "expire", "--days", "30", "--dry-run")
    assert listed(site) == [old, named, young]
    site.cli("quarantine", "expire", "--days", "30")
    site.cli("quarantine", "delete", "unknown", named, status=2)
    assert listed(site) == site.mta.held() == [young]
    assert site.sink.deliveries == 0


def test_mail_that_cannot_be_recorded_is_tagged_instead(postfix_site):
    (postfix_site.folder / "held").touch()
    postfix_site.start()
    result = postfix_site.send(TEST_MESSAGE)
    assert (result.held, result.verdict["action"]) == (False, "tag")
