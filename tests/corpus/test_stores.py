import bz2
import gzip
import lzma
from pathlib import Path

import pytest

from milterguard.corpus import labelled_mail, read_mail
from milterguard.errors import InputError

CASES = Path(__file__).parents[1] / "message/cases"
ONE = b"Subject: a\n\nbody\n"
MBOX = (b"From a@b.test Tue Mar  4 10:24:00 2025\n" + ONE + b"\n") * 2


def put(path, data=ONE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def raws(path):
    return [mail.raw.replace(b"\r\n", b"\n") for mail in read_mail(path)]


@pytest.mark.parametrize("form", ["quoted", "unquoted"])
def test_body_line_starting_with_from_stays_in_its_message(form):
    assert raws(CASES / f"24-mbox-from-line.{form}.mbox") == raws(CASES / "24-mbox-from-line.eml")


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda data: b"\xef\xbb\xbf\n" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n\nFrom ", b"\nFrom "),
        lambda data: data.replace(b"a@b.test", b"-").replace(b" 2025", b" +0000 2025"),
    ],
)
def test_mbox_reads_the_same_however_it_was_saved(tmp_path, save):
    assert raws(put(tmp_path / "archive", save(MBOX))) == [ONE, ONE]


def test_eml_is_one_message_even_under_a_from_line(tmp_path):
    assert raws(put(tmp_path / "a.EML", MBOX)) == [MBOX.partition(b"\n")[2]]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "it is empty"),
        (b"\x89PNG", "not a message or an mbox"),
        (gzip.compress(MBOX)[:-9], "compressed file is damaged"),
        (MBOX.decode().encode("utf-16"), "UTF-16"),
    ],
)
def test_unreadable_file_is_named_with_the_cause(tmp_path, data, complaint):
    with pytest.raises(InputError, match=f"archive: .*{complaint}"):
        raws(put(tmp_path / "archive", data))


def test_maildir_is_labelled_by_folder(tmp_path):
    kept = {
        "cur/1:2,S": "ham",
        "new/2": "ham",
        ".Lists.x/cur/3": "ham",
        ".Junk/cur/4": "spam",
        ".INBOX.Spam/new/5": "spam",
    }
    skipped = [
        "tmp/6",
        ".Sent/cur/7",
        ".Drafts/cur/8",
        ".Trash.Junk/cur/9",
        "cur/10:2,ST",
        "dovecot-uidlist",
    ]
    for name in (*kept, *skipped):
        put(tmp_path / name)
    found = labelled_mail([], {}, [tmp_path])
    assert {str(Path(mail.source).relative_to(tmp_path)): mail.label for mail in found} == kept


def test_labelled_folder_names_collections_and_survives_a_link_loop(tmp_path):
    put(tmp_path / "ham/shop/1.eml")
    put(tmp_path / "ham/.DS_Store", b"\0")
    put(tmp_path / "Spam/2.eml")
    (tmp_path / "ham/loop").symlink_to(tmp_path / "ham")
    found = {(mail.label, mail.collection) for mail in labelled_mail([tmp_path], {}, [])}
    assert found == {("ham", "shop"), ("spam", "")}


def test_folder_without_labels_says_what_it_expected(tmp_path):
    with pytest.raises(InputError, match="expected ham/, spam/ or phish/"):
        list(labelled_mail([tmp_path], {}, []))
