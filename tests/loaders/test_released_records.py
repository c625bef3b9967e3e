"""Destinations that Podyard 0.1.0 (commit b3d15de) filled, kept in `records/0.1.0` as that commit left them.

It ran two loads: of `FIRST` with no options, and then of `FIRST | SECOND` with `OPTIONS`.
"""

import shutil
from pathlib import Path

import pytest

from podyard.loaders.engine import load_from
from podyard.loaders.errors import TerminalError
from tests.loaders.targets import FakeSource

RECORDS = Path(__file__).with_name("records") / "0.1.0"
FIRST = {"exports/a.csv": "id,day\n1,25/04/2024\n", "exports/a (1).csv": "id,day\n1,25/04/2024\n"}
SECOND = {"exports/b.csv": "id,day\n2,26/04/2024\n3,01/05/2024"}
OPTIONS = {"date_format": "%d/%m/%Y", "max_rejects": 5}


@pytest.fixture
def released(target):
    if target.destination["kind"] == "parquet":
        shutil.copytree(RECORDS / "parquet", target.url)
    else:
        target.sql((RECORDS / "postgres.sql").read_text())
    assert target.column("id") == [1, 1, 2, 3]
    return target


def load(target, more=None, **options):
    return load_from(FakeSource(FIRST | SECOND | (more or {})), target.spec(**options))


@pytest.mark.parametrize("options", [OPTIONS, {}, {"date_format": "%d/%m/%Y"}, OPTIONS | {"on_change": "append"}])
def test_no_file_is_loaded_again(released, options):
    stored = released.contents()
    assert load(released, **options).status == "already_loaded"
    assert released.contents() == stored
    for files in (1, 0):
        assert load(released, {"exports/c.csv": "id,day\n4,27/04/2024\n"}, **options).files == files
    assert released.column("id") == [1, 1, 2, 3, 4]


def test_a_file_that_has_grown_since_gives_each_row_once(released):
    load(released, {"exports/b.csv": SECOND["exports/b.csv"] + "\n4,27/04/2024\n"}, on_change="append", **OPTIONS)
    assert released.column("id") == [1, 1, 2, 3, 4]


def test_a_copy_and_a_loss_are_noticed(released):
    with pytest.raises(TerminalError, match="on_duplicate"):
        load(released, {"exports/c.csv": SECOND["exports/b.csv"]}, **OPTIONS)
    released.empty()
    load(released, on_missing="reload", on_duplicate="skip", **OPTIONS)
    assert released.column("id") == [1, 2, 3]
