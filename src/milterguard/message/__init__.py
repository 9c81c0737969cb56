"""Bytes to one immutable `Message`. Damage becomes a `Defect`; only a stated limit raises."""

from milterguard.message.model import Address, Attachment, Defect, Link, Message
from milterguard.message.read import read_message

__all__ = ["Address", "Attachment", "Defect", "Link", "Message", "read_message"]
