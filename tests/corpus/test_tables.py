from collections import Counter

import pytest

from milterguard.corpus import labelled_mail
from milterguard.errors import InputError
from milterguard.message import read_message

EXPECTED = [("ham", 'Café at 5, "ok"?'), ("spam", "Win £9; now")]
QUOTED = '"Café at 5, ""ok""?"'


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8", name="mail.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        mail = labelled_mail([tmp_path / name], {}, [])
        return [(one.label, read_message(one.raw)) for one in mail]

    return write_and_read


def texts(mail):
    return [(label, message.text) for label, message in mail]


@pytest.mark.parametrize(
    "text",
    [
        f"label,text\nham,{QUOTED}\nspam,Win £9; now\n",
        f'Email Text;Email Type\r\n{QUOTED};Safe Email\r\n\r\n;\r\n"Win £9; now"; SPAM \r\n',
        f",Message,Spam/Ham\r0,{QUOTED},0.0\r1,Win £9; now,1.0",
        f"sep=,\nOur mail\n\nbody,is_ham\n{QUOTED},TRUE\nbody,is_ham\nWin £9; now,FALSE\n",
        'v1,v2,,,\nham,Café at 5," ""ok""?",,\nspam,Win £9; now,,,\n',
        f"Category|Message\nnot spam|{QUOTED}\njunk|Win £9; now\n",
        'ham\tCafé at 5, "ok"?\nspam\tWin £9; now\n',
        f",ham,{QUOTED}\n,spam,Win £9; now\n",
        '\tCafé at 5, "ok"?\tham\n\tWin £9; now\tspam\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_table_reads_the_same_however_it_is_saved(read, text, encoding):
    assert texts(read(text, encoding)) == EXPECTED


def test_tab_separated_text_may_hold_stray_quotes(read):
    mail = read('ham\t"Hi" you\nspam\t"Win\nham\tBye\n', name="a.tsv")
    assert texts(mail) == [("ham", '"Hi" you'), ("spam", '"Win'), ("ham", "Bye")]


def test_subject_and_sender_become_headers_and_cannot_add_others(read):
    ((_, message),) = read('from,subject,text,label\n"A <a@b.test>\nBcc: x","Hé\nTo: y",Hi,ham')
    assert (message.sender.address, message.subject) == ("a@b.test", "Hé To: y")
    assert [name for name, _ in message.headers] == ["subject", "from", "content-type"]


@pytest.mark.parametrize(
    "cell", ["Subject: Lunch\nAt noon", "From: a@b.test\nSubject: Lunch\n\nAt noon"]
)
def test_headers_within_the_text_are_read_as_headers(read, cell):
    ((_, message),) = read(f'text,spam\n"{cell}",0')
    assert (message.subject, message.text) == ("Lunch", "At noon")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("label,text\nham,a\nmaybe,b", "line 3: 'maybe' is not a label"),
        ("label,text\nham,a\n,b", "line 3: '' is not a label"),
        ("label,text\n-1,a", "line 2: '-1' is not a label"),
        ('label,text\nham,"a\nspam,b', "line 2: a quotation mark is not closed"),
        ("one,two\na,b", "no row names a label column"),
        ("label,text,text\nham,a,b", "two columns are named text"),
        ("", "no row names a label column"),
    ],
)
def test_unclear_table_is_refused_by_line(read, text, complaint):
    with pytest.raises(InputError, match=f"mail.csv: {complaint}"):
        read(text)


def test_index_names_messages_beside_it(read, tmp_path):
    for name in ("data", "full"):
        (tmp_path / name).mkdir()
    for number in (1, 2):
        (tmp_path / f"data/inmail.{number}").write_text(
            f"From a@b.test Sun Apr  8 13:07:21 2007\nSubject: s\n\nText {number}\n"
        )
    index = "spam ../data/inmail.1\r\n\r\nHam ../data/inmail.2\r\n"
    assert texts(read(index, "utf-8-sig", "full/index")) == [("spam", "Text 1"), ("ham", "Text 2")]
    with pytest.raises(InputError, match="line 4: there is no file"):
        read(index + "ham ../data/inmail.3", name="full/index")


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("emails-5728.csv", {"ham": 4_360, "spam": 1_368}),
        ("sms.csv", {"ham": 4_825, "spam": 747}),
        ("twente.csv", {"ham": 1_000, "phish": 1_000}),
    ],
)
def test_published_tables_are_read_whole(corpus, name, counts):
    assert Counter(one.label for one in labelled_mail([corpus / "csv" / name], {}, [])) == counts
