"""Messages written for the tests."""

import random
from email.message import EmailMessage

from milterguard.message.model import GTUBE


def mail(
    text="Hello.",
    subject="A note",
    sender="Robin <robin@example.com>",
    *,
    html=None,
    files=(),
    **headers,
):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, "pat@example.org", subject
    message["Date"], message["Message-ID"] = "Tue, 04 Mar 2025 10:00:00 +0000", "<1@example.com>"
    for name, value in headers.items():
        message[name.replace("_", "-")] = value
    message.set_content(html or text, subtype="html" if html else "plain")
    for name, content_type, data in files:
        message.add_attachment(data, *content_type.split("/"), filename=name)
    return message.as_bytes().replace(b"\n", b"\r\n")


HAM = mail(
    "Hi Pat,\n\nI pushed the fix for the parser test. Could you review the patch before our "
    "meeting on Thursday?\n\nThanks,\nRobin\n",
    "Re: parser test failing on the main branch",
    In_Reply_To="<0@example.org>",
)
JUNK = mail(
    html="<p>Dear customer, your account has been suspended. Verify your password within 24 hours "
    'or it will be deleted.</p><a href="http://203.0.113.7/login">https://www.paypal.com/verify</a>',
    subject="Urgent: your account is suspended!!",
    sender="PayPal Security <alert@xkqzvwjq.invalid>",
)
TEST_MESSAGE = mail(GTUBE, "Test")


def nested(depth):
    head = b"".join(
        b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n" % (n, n) for n in range(depth - 1)
    )
    return head + b"\ndeep text\n"


def many_parts(count):
    return b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\npart\n" * count + b"--b--\n"


def synthetic(junk, count, seed=0):
    """Distinct messages whose two classes overlap, so that thresholds matter."""
    chance = random.Random(f"{junk}{seed}")
    words = [
        "".join(letters)
        for letters in zip(
            *(
                random.Random(n).choices("bdklmnprst" if n % 2 else "aeiou", k=400)
                for n in range(1, 7)
            ),
            strict=True,
        )
    ]
    leaning = words[:120] if junk else words[120:240]
    for _ in range(count):
        chosen = chance.choices(words, k=20) + chance.choices(leaning, k=chance.randrange(3, 25))
        chance.shuffle(chosen)
        yield mail(" ".join(chosen[3:]), " ".join(chosen[:3]))


def write_labelled(folder, ham, junk, seed=0):
    for label, count in (("ham", ham), ("spam", junk)):
        (folder / label).mkdir(parents=True)
        for number, raw in enumerate(synthetic(label == "spam", count, seed)):
            (folder / label / f"{number}.eml").write_bytes(raw)
    return folder
