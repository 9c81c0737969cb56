from milterguard.policy.headers import OUR_HEADERS, parse_verdict_header, verdict_headers
from milterguard.policy.verdict import Action, Verdict


def headers(action, score):
    reasons = ("name-claims-brand", "link-free-hosting", "wording")
    return dict(verdict_headers(Verdict(action, score, 0.9, "spam", 1, "abc", reasons)))


def test_tagged_mail_has_the_headers_that_sieve_rules_test():
    tagged = headers(Action.TAG, 7.31)
    assert {name.lower() for name in tagged} == OUR_HEADERS
    assert (tagged["X-Spam"], tagged["X-Spam-Flag"], tagged["X-Spam-Level"]) == (
        "Yes",
        "YES",
        "*" * 7,
    )
    assert tagged["X-Spam-Status"].startswith("Yes, score=7.3 required=5.0")
    assert parse_verdict_header(tagged["X-Milterguard"])["reasons"].endswith("hosting,wording")
    assert "\r" not in "".join(tagged.values())


def test_accepted_mail_never_shows_the_tag_score():
    accepted = headers(Action.ACCEPT, 4.999)
    assert list(accepted) == ["X-Milterguard", "X-Spam-Status"]
    assert accepted["X-Spam-Status"].startswith("No, score=4.9 ")


def test_held_mail_has_no_junk_flag_to_follow_it_out():
    assert list(headers(Action.QUARANTINE, 20)) == ["X-Milterguard"]
