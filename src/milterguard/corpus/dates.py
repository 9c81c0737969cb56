"""When a stored message arrived."""

import time
from email.utils import mktime_tz, parsedate_tz

from milterguard.message import Message


def arrival_of(message: Message) -> float:
    """By the topmost Received header, which the sender cannot forge, else by Date; 0 if unknown."""
    for value in (message.header("received").rpartition(b";")[2], message.header("date")):
        try:
            parsed = parsedate_tz(value[:100].decode("latin-1"))
            if parsed and 0 < (moment := mktime_tz(parsed)) <= time.time() + 86_400:
                return moment
        except (IndexError, OverflowError, ValueError):
            continue
    return 0.0
