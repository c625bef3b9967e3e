import base64
from email.policy import SMTP
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podyard.loaders.sources import mime
from tools.servers.dovecot import mail


def parts(raw):
    return [(part.name, b"".join(part.content())) for part in mime.attachments(BytesIO(raw))]


def raw_mail(headers, body="a,b"):
    return f'Content-Type: multipart/mixed; boundary="x"\r\n\r\n--x\r\n{headers}\r\n\r\n{body}\r\n--x--\r\n'.encode()


def word(raw, charset="utf-8"):
    return f"=?{charset}?B?{base64.b64encode(raw).decode()}?="


@pytest.mark.parametrize(
    ("parameter", "name"),
    [
        (f'filename="{word("Отчёт.csv".encode("cp1251"), "windows-1251")}"', "Отчёт.csv"),
        (f'filename="{word("Отчёт".encode())}.csv"', "Отчёт.csv"),
        (f'filename="Q1_{word("Отчёт".encode("koi8-r"), "koi8-r")}_2026.csv"', "Q1_Отчёт_2026.csv"),
        (f'filename="{word("Отчёт".encode()[:3])}\r\n {word("Отчёт.csv".encode()[3:])}"', "Отчёт.csv"),
        ('filename="=?iso-8859-1?Q?relev=E9_mars?=.csv"', "relevé mars.csv"),
        (f'filename="март {word("ø".encode())}.csv"', "март ø.csv"),
        ("filename*=utf-8''l%C3%B8nn.csv", "lønn.csv"),
        ("filename*0*=utf-8''l%C3%B8;\r\n filename*1=\"nn.csv\"", "lønn.csv"),
        ('filename="lønn.csv"', "lønn.csv"),
        ('filename="a long\r\n name.csv"', "a long name.csv"),
        ('filename="=?nonsense?Q?a?=.csv"', "=?nonsense?Q?a?=.csv"),
    ],
)
def test_names_are_decoded_however_they_are_written(parameter, name):
    assert parts(raw_mail(f"Content-Disposition: attachment;\r\n {parameter}")) == [(name, b"a,b")]


def test_a_name_in_the_content_type_is_enough():
    assert parts(raw_mail('Content-Type: text/csv; name="a.csv"')) == [("a.csv", b"a,b")]


def test_a_mail_that_is_nothing_but_its_attachment_is_read():
    assert parts(b"Content-Disposition: attachment; filename=a.csv\r\n\r\na,b\r\n") == [("a.csv", b"a,b\r\n")]


@pytest.mark.parametrize("body", ["YQ==\r\nLGI=", "YSxi\r\n\r\n", "YS\r\nxi "])
def test_base64_may_be_laid_out_in_any_way(body):
    assert parts(raw_mail("Content-Type: text/csv; name=a\r\nContent-Transfer-Encoding: Base64", body))[0][1] == b"a,b"


@pytest.mark.parametrize("body", ["YSxiY", "YS!!xi!!", "=YSx"])
def test_damaged_base64_is_never_guessed_at(body):
    with pytest.raises(mime.DamagedPartError):
        parts(raw_mail("Content-Type: text/csv; name=a\r\nContent-Transfer-Encoding: base64", body))


def test_an_attachment_without_its_closing_boundary_is_damaged():
    with pytest.raises(mime.DamagedPartError, match="cut short"):
        parts(raw_mail("Content-Type: text/csv; name=a").removesuffix(b"--x--\r\n"))


def test_endless_nesting_is_refused():
    with pytest.raises(mime.DamagedPartError, match="nested"):
        parts(b"Content-Type: message/rfc822\r\n\r\n" * 1000)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.binary(max_size=200), st.sampled_from([1, 1000])), max_size=3),
    st.sampled_from(["base64", "quoted-printable"]),
    st.booleans(),
)
def test_whatever_the_email_package_attaches_comes_back(pieces, encoding, forwarded):
    message, expected = mail([]), [(f"файл {n}.csv", piece * times) for n, (piece, times) in enumerate(pieces)]
    for name, content in expected:
        message.add_attachment(content, "application", "octet-stream", filename=name, cte=encoding)
    if forwarded:
        inner, message = message, mail([])
        message.add_attachment(inner)
    assert parts(message.as_bytes(policy=SMTP)) == expected
