"""Mail with a label, from ham/, spam/ and phish/ folders, tables, indexes, paths and Maildirs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from milterguard.corpus.index import is_index, read_index
from milterguard.corpus.stores import StoredMail, is_maildir, mail_files, read_files, read_mail
from milterguard.corpus.tables import TABLE_ENDINGS, read_table
from milterguard.errors import InputError

LABELS = ("ham", "spam", "phish")

_JUNK_FOLDER = re.compile(
    r"junk( e-?mail| mail)?|spam|bulk mail|junk-e-mail|courrier ind.*sirable|ongewenste e-mail"
    r"|lixo eletr.*nico|correo no deseado"
)
_SKIPPED_FOLDER = re.compile(
    r"sent( items| messages| mail)?|drafts?|trash|deleted( items| messages)?|bin|outbox|templates"
    r"|all mail|gesendet.*|entw.*rfe|papierkorb|gel.*schte.*|.*envoy.*s|brouillons|corbeille"
    r"|verzonden.*|concepten|prullenbak|.*enviados|rascunhos|lixeira|borradores|papelera"
)


def label_paths(folder: Path) -> list[tuple[str, Path]]:
    """The folders or mboxes in `folder` that are named for a label."""
    if not folder.is_dir() or is_maildir(folder):
        return []
    named = [(path.name.lower().partition(".")[0], path) for path in sorted(folder.iterdir())]
    return [
        (label, path)
        for label, path in named
        if label in LABELS and (path.is_dir() or ".mbox" in path.name.lower())
    ]


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_ENDINGS


def is_labelled(path: Path) -> bool:
    return (_is_table(path) or is_index(path)) if path.is_file() else bool(label_paths(path))


def labelled_mail(
    folders: Sequence[Path], named: Mapping[str, Sequence[Path]], maildirs: Sequence[Path]
) -> Iterator[StoredMail]:
    """Checks every path before reading any, so that a typing error shows at once."""
    paths = [(label, path) for label in LABELS for path in named.get(label, ())]
    for path in [*folders, *maildirs, *(path for _, path in paths)]:
        if str(path) != "-" and not path.exists():
            raise InputError(f"{path}: No such file or directory")
    for folder in folders:
        if not is_labelled(folder):
            raise InputError(
                f"{folder}: expected ham/, spam/ or phish/ in it, a CSV file or an index; "
                "name other mail with --ham, --spam, --phish or --maildir"
            )
        paths += label_paths(folder)
    for maildir in maildirs:
        if not is_maildir(maildir):
            raise InputError(f"{maildir}: not a Maildir: it has no cur/ or new/")
    for file in filter(Path.is_file, folders):
        yield from read_table(file) if _is_table(file) else read_index(file)
    for label, path in paths:
        collections = path.is_dir() and not is_maildir(path)
        for mail in read_mail(path):
            inside = Path(mail.source).relative_to(path).parts if collections else ()
            yield replace(mail, label=label, collection=inside[0] if len(inside) > 1 else "")
    for maildir in maildirs:
        for file in mail_files(maildir):
            if found := _maildir_label(file.relative_to(maildir)):
                yield from (replace(mail, label=found) for mail in read_files([file]))


def _maildir_label(file: Path) -> str | None:
    names = re.split(r"[./]", str(file.parent.parent).lower())
    deleted = "T" in file.name.partition(":2,")[2]
    if deleted or file.parent.name not in ("cur", "new"):
        return None
    if any(map(_SKIPPED_FOLDER.fullmatch, names)):
        return None
    return "spam" if any(map(_JUNK_FOLDER.fullmatch, names)) else "ham"
