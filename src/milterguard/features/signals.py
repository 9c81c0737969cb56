"""Every named signal, with its prior weight and the words that explain it.

A weight is in log-odds of junk. Training moves it as far as the mail gives reason to, but never
across zero: little real ham has honest headers, and a collector's habits must not turn a warning
sign into a virtue. Bundles store weights by name, so a new signal leaves old bundles as they were.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from milterguard.features.authentication import trusted_results
from milterguard.features.content_signals import content_signals
from milterguard.features.link_signals import link_signals
from milterguard.features.lures import pitches_in
from milterguard.features.sender_signals import sender_signals
from milterguard.features.view import View


class Signal(NamedTuple):
    prior: float
    meaning: str


SIGNALS = {
    "sender-malformed": Signal(2.0, "the From address is missing or impossible"),
    "sender-free-mail": Signal(0.5, "sent from a free mailbox"),
    "sender-free-hosting": Signal(2.0, "the sender's domain is free hosting"),
    "sender-throwaway-ending": Signal(1.5, "the sender's domain has a throwaway ending"),
    "sender-domain-random": Signal(2.0, "the sender's domain looks machine-made"),
    "sender-subdomain-random": Signal(1.5, "the sender's subdomain looks machine-made"),
    "sender-mailbox-random": Signal(1.2, "the sender's mailbox name looks machine-made"),
    "sender-look-alike": Signal(2.5, "the sender's domain imitates a brand"),
    "name-fits-domain": Signal(-1.5, "the display name fits the sender's domain"),
    "name-unlike-domain": Signal(0.4, "the display name is unlike the sender's domain"),
    "name-claims-brand": Signal(3.0, "the display name claims a brand that did not send it"),
    "name-claims-domain": Signal(1.5, "the display name shows another domain"),
    "name-decorated": Signal(1.0, "the display name is decorated with symbols"),
    "department-on-free-mail": Signal(2.0, "a department writes from a free mailbox"),
    "department-of-nobody": Signal(1.2, "a department writes from an unrelated domain"),
    "reply-to-free-mail": Signal(1.8, "replies go to a different, free mailbox"),
    "reply-to-elsewhere": Signal(0.4, "replies go to another domain"),
    "subject-names-other-brand": Signal(0.8, "the subject names a brand that did not send it"),
    "subject-has-recipient": Signal(1.5, "the subject holds the recipient's address"),
    "subject-random": Signal(1.0, "the subject holds a random string"),
    "subject-shouts": Signal(0.5, "the subject shouts"),
    "recipients-undisclosed": Signal(1.0, "the recipients are undisclosed"),
    "in-a-thread": Signal(-1.5, "it answers an earlier message"),
    "reply-without-thread": Signal(0.8, "it poses as a reply"),
    "links-to-sender": Signal(-1.2, "links go to the sender's own domain"),
    "links-all-elsewhere": Signal(1.0, "no link goes to the sender's domain"),
    "links-to-social-sites": Signal(-0.5, "it links to social profiles"),
    "links-varied": Signal(-0.8, "it has many different links"),
    "links-all-the-same": Signal(1.2, "differently worded links all go to one page"),
    "link-free-hosting": Signal(2.5, "a link goes to free hosting or a storage bucket"),
    "link-shortened": Signal(1.2, "a link goes through a shortener or an open redirect"),
    "link-bare-address": Signal(2.5, "a link goes to a bare IP address"),
    "link-throwaway-ending": Signal(1.2, "a link's domain has a throwaway ending"),
    "link-domain-random": Signal(1.2, "a link's domain looks machine-made"),
    "link-look-alike": Signal(2.0, "a link's domain imitates a brand"),
    "link-disguised": Signal(2.0, "a link hides its host"),
    "link-into-site-internals": Signal(2.0, "a link goes into a site's system folders"),
    "link-carries-recipient": Signal(1.0, "a foreign link carries the recipient's address"),
    "link-shows-other-site": Signal(2.0, "a link shows one site and goes to another"),
    "hidden-text": Signal(2.5, "much unrelated text is hidden from the reader"),
    "plain-part-differs": Signal(1.5, "the plain part is unrelated to what is shown"),
    "picture-only": Signal(1.2, "it is little more than a linked picture"),
    "heading-disguised": Signal(3.0, "the name or subject is in look-alike letters"),
    "text-disguised": Signal(2.0, "words are disguised by look-alike or invisible characters"),
    "text-random": Signal(0.8, "the text holds random strings"),
    "text-names-sender": Signal(-0.8, "the text names the owner of the sender's domain"),
    "merge-field-left": Signal(1.0, "a mail-merge field was left unfilled"),
    "greets-an-address": Signal(1.2, "it greets an address instead of a person"),
    "password-form": Signal(3.0, "it holds a form that asks for a password"),
    "damaged-structure": Signal(1.0, "its MIME structure is damaged"),
    "pitch-account": Signal(1.5, "a stranger warns that an account or payment is in trouble"),
    "pitch-parcel": Signal(1.5, "a stranger says that a parcel is held"),
    "pitch-prize": Signal(1.5, "a stranger offers a prize"),
    "pitch-money": Signal(1.5, "a stranger offers money"),
    "pitch-cure": Signal(1.5, "a stranger offers a cure"),
    "pitch-dating": Signal(1.5, "a stranger offers a date"),
    "dmarc-pass": Signal(-0.5, "a trusted server reports a DMARC pass"),
    "dmarc-fail": Signal(2.5, "a trusted server reports a DMARC failure"),
    "spf-fail": Signal(1.0, "a trusted server reports an SPF failure"),
}
VOUCHING = frozenset(
    {"name-fits-domain", "links-to-sender", "links-varied", "text-names-sender", "in-a-thread"}
)


def _authentication_signals(view: View, server_ids: Collection[str]) -> Iterator[str]:
    results = trusted_results(view.message, server_ids)
    if results.get("dmarc") in ("pass", "fail"):
        yield f"dmarc-{results['dmarc']}"
    elif results.get("spf") == "fail" and results.get("dkim") != "pass":
        yield "spf-fail"


def signals_of(view: View, server_ids: Collection[str] = ()) -> frozenset[str]:
    signals = {
        *sender_signals(view),
        *link_signals(view),
        *content_signals(view),
        *_authentication_signals(view, server_ids),
    }
    if len(signals & VOUCHING) < 2:
        signals.update(f"pitch-{name}" for name in pitches_in(f"{view.heading} {view.opening}"))
    return frozenset(signals)
