"""Stored mail: files, mboxes, Maildirs and labelled folders."""

from milterguard.corpus.labelled import LABELS, labelled_mail
from milterguard.corpus.stores import StoredMail, read_mail

__all__ = ["LABELS", "StoredMail", "labelled_mail", "read_mail"]
