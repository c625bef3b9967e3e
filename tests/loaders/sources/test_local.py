import os
import threading
import time

import pytest

from podyard.loaders.errors import TransientError
from tests.loaders.sources.fetching import contents, fetched, opened, write

NAMES = [
    *("a.csv", "b.csv", "notes.txt", "report1.csv", "report[1].csv", "Report [final] 2.csv", "what?.csv", "whats.csv"),
    *(".hidden.csv", "~$b.csv", "c.csv.part", "Thumbs.db", ".git/d.csv"),
    *("2026/01/e.csv", "2026/f.csv", "[old]/g.csv", "o/g.csv", "mac/Résumé.csv".replace("é", "e\u0301")),
]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a.csv", ["a.csv"]),
        ("?.csv", ["a.csv", "b.csv"]),
        ("[ab].csv", ["a.csv", "b.csv"]),
        ("report[1].csv", ["report[1].csv"]),
        ("what?.csv", ["what?.csv"]),
        ("Report [final]*.csv", ["Report [final] 2.csv"]),
        ("[old]/*.csv", ["[old]/g.csv"]),
        ("2026/**/*.csv", ["2026/01/e.csv", "2026/f.csv"]),
        ("2026", ["2026/01/e.csv", "2026/f.csv"]),
        ("**/[def].csv", ["2026/01/e.csv", "2026/f.csv"]),
        ("**/**/e.csv", ["2026/01/e.csv"]),
        ("*/f.csv", ["2026/f.csv"]),
        ("*b*", ["b.csv"]),
        ("c.*", []),
        ("*.part", ["c.csv.part"]),
        (".hidden.csv", [".hidden.csv"]),
        ("mac/Résumé.csv", [NAMES[-1]]),
        ("*.xlsx", []),
        ("missing/*.csv", []),
        ("a.csv/*", []),
    ],
)
def test_a_pattern_finds_the_expected_files(tmp_path, pattern, expected):
    write(tmp_path, *NAMES)
    assert contents(kind="file", path=f"{tmp_path}/{pattern}") == [name.encode() for name in expected]


def test_a_file_has_one_key_however_its_path_is_typed(tmp_path, monkeypatch):
    write(tmp_path, "in/a b.csv")
    monkeypatch.chdir(tmp_path)
    spellings = ["in/a b.csv", "./in/../in//*.csv", (tmp_path / "in/a b.csv").as_uri()]
    assert {key for path in spellings for key in fetched(kind="file", path=path)} == {f"{tmp_path}/in/a b.csv"}


def test_a_recursive_glob_does_not_follow_links_to_folders(tmp_path):
    write(tmp_path, "2026/a.csv")
    (tmp_path / "latest").symlink_to("2026")
    (tmp_path / "2026/loop").symlink_to("..")
    assert contents(kind="file", path=f"{tmp_path}/**/*.csv") == [b"2026/a.csv"]
    assert contents(kind="file", path=f"{tmp_path}/latest/*.csv") == [b"2026/a.csv"]


def test_a_name_that_is_not_utf_8_gets_a_key_that_is(tmp_path):
    (tmp_path / os.fsdecode("отчёт.csv".encode("cp1251"))).write_text("x")
    [key] = fetched(kind="file", path=f"{tmp_path}/*.csv")
    assert key.endswith(r"\xb8\xf2.csv")


def test_a_pipe_is_read_once():
    reader, writer = os.pipe()
    os.write(writer, b"a\n1\n")
    os.close(writer)
    assert contents(kind="file", path=f"/dev/fd/{reader}") == [b"a\n1\n"]
    os.close(reader)


def test_a_correction_with_the_same_size_and_time_has_a_new_stamp(tmp_path):
    stamps = set()
    for content in ("1", "2"):
        time.sleep(0.02)
        (tmp_path / "a.csv").write_text(content)
        os.utime(tmp_path / "a.csv", (0, 0))
        with opened(kind="file", path=f"{tmp_path}/a.csv") as source:
            stamps |= {item.stamp for item in source.items()}
    assert len(stamps) == 2


def test_a_file_is_not_taken_until_its_stalled_writer_has_finished(tmp_path):
    file = (tmp_path / "a.csv").open("wb", buffering=0)
    file.write(b"first\n")
    threading.Timer(0.5, lambda: (file.write(b"last\n"), file.close())).start()
    assert contents(kind="file", path=file.name) == [b"first\nlast\n"]


def test_a_file_that_is_merely_held_open_is_taken_after_a_while(tmp_path):
    write(tmp_path, "a.csv")
    with (tmp_path / "a.csv").open("r+b"):
        assert contents(kind="file", path=f"{tmp_path}/a.csv", open_seconds=0.3) == [b"a.csv"]


def test_a_file_that_keeps_growing_is_a_transient_error(tmp_path):
    done = threading.Event()
    with (tmp_path / "a.csv").open("wb", buffering=0) as file:
        writer = threading.Thread(target=lambda: [file.write(b"x") for _ in iter(lambda: done.wait(0.02), True)])
        writer.start()
        try:
            with pytest.raises(TransientError, match=r"a\.csv is still being written"):
                contents(kind="file", path=file.name, timeout=0.3)
        finally:
            done.set()
            writer.join()
