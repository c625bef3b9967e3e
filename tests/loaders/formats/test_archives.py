import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib

import py7zr
import pytest
import pyzipper

from tests.loaders.formats.reading import load, refusal

FILES = {"day/а.csv": b"id,v\n1,a\n", "day/b.json": b'[{"ID": 2, "v": "b"}]'}
ROWS = [["1", "a"], ["2", "b"]]


def zipped(files, password=None):
    stream = io.BytesIO()
    with pyzipper.AESZipFile(stream, "w", zipfile.ZIP_DEFLATED, encryption=password and pyzipper.WZ_AES) as archive:
        archive.setpassword(password and password.encode())
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def zip_crypto(files, password):
    """The old zip cipher, which no Python library writes, with the password as Russian Windows encodes it."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            keys = [0x12345678, 0x23456789, 0x34567890]

            def update(byte, keys=keys):
                keys[0] = zlib.crc32(bytes([byte]), keys[0] ^ 0xFFFFFFFF) ^ 0xFFFFFFFF
                keys[1] = ((keys[1] + (keys[0] & 0xFF)) * 134775813 + 1) & 0xFFFFFFFF
                keys[2] = zlib.crc32(bytes([keys[1] >> 24]), keys[2] ^ 0xFFFFFFFF) ^ 0xFFFFFFFF

            for byte in password.encode("cp866"):
                update(byte)
            sealed = bytearray()
            for byte in bytes(8) + struct.pack("<I", zlib.crc32(content)) + content:
                sealed.append(byte ^ ((keys[2] | 2) * ((keys[2] | 2) ^ 1) >> 8) & 0xFF)
                update(byte)
            archive.writestr(name, sealed)
            entry = archive.getinfo(name)
            entry.flag_bits, entry.CRC, entry.file_size = 1, zlib.crc32(content), len(content)
    return stream.getvalue()


def seven_zipped(files, password=None, **settings):
    stream = io.BytesIO()
    with py7zr.SevenZipFile(stream, "w", password=password, **settings) as archive:
        for name, content in files.items():
            archive.writestr(content, name)
    return stream.getvalue()


def tarred(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("in.zip", zipped),
        ("in.7z", seven_zipped),
        ("in.tar", tarred),
        ("in.tgz", lambda files: gzip.compress(tarred(files))),
        ("in.tar.bz2", lambda files: bz2.compress(tarred(files))),
        ("in.tar.xz", lambda files: lzma.compress(tarred(files))),
        ("download", lambda files: zipped({"inner.7z": seven_zipped(files), "Thumbs.db": b"\0", "~$a.xlsx": b"\0"})),
        ("in.zip", lambda files: zipped({f"{name}.gz": gzip.compress(content) for name, content in files.items()})),
    ],
)
def test_archives_are_read_and_their_damage_is_noticed(name, pack):
    content = pack(FILES)
    result = load(content, name)
    assert (result.rows, result.sources) == (ROWS, [name, name])
    assert "damaged" in refusal(content[: 1024 if name == "in.tar" else len(content) - 10], name)


@pytest.mark.parametrize(
    "pack", [zipped, zip_crypto, seven_zipped, lambda *given: seven_zipped(*given, header_encryption=True)]
)
def test_a_password_opens_an_archive_and_is_never_shown(pack):
    content = pack(FILES, "пароль")
    assert load(content, "in", archive_password="пароль").rows == ROWS
    assert "set archive_password" in refusal(content, "in")
    message = refusal(content, "in", archive_password="guess")
    assert "archive_password is wrong" in message
    assert "guess" not in message


def test_a_name_from_russian_windows_is_matched_and_shown():
    content = zipped({"XXXXX.csv": b"id,v\n1,a,x\n"}).replace(b"XXXXX", "Отчёт".encode("cp866"))
    assert "in.zip/Отчёт.csv, line 2" in refusal(content, "in.zip", members="отчёт*")


@pytest.mark.parametrize("pack", [zipped, seven_zipped, tarred])
@pytest.mark.parametrize(("name", "content"), [("a.pdf", b"%PDF-1.7"), ("a.sig", b"MIIG"), ("readme.txt", b"Hello\n")])
def test_a_member_that_is_no_table_is_never_lost_silently(pack, name, content):
    archive = pack({"a.csv": b"id\n1\n", name: content})
    assert all(word in refusal(archive, "in") for word in (f"in/{name}", "members"))
    assert load(archive, "in", members="*.csv").rows == [["1"]]
    assert "nothing matches" in refusal(archive, "in", members="*.xml")


def test_a_member_name_is_never_a_path(tmp_path):
    for pack in (zipped, tarred):
        assert load(pack({str(tmp_path / "out.csv"): b"id\n1\n"}), "in").rows == [["1"]]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("pack", [zipped, seven_zipped, lambda files: gzip.compress(tarred(files))])
def test_limits_refuse_an_archive(pack):
    assert "limits.unpacked_bytes" in refusal(pack({"a.csv": b"1\n" * 60_000}), "in", limits={"unpacked_bytes": 10**5})
    assert "limits.archive_members" in refusal(pack(FILES), "in", limits={"archive_members": 1})
    content = b"id\n1\n"
    for _ in range(5):
        content = pack({"inner": content})
    assert "limits.archive_depth" in refusal(content, "in")


def test_a_bomb_is_refused_by_default():
    assert "limits.unpack_ratio" in refusal(gzip.compress(bytes(2**24)) * 64, "in.csv.gz")
