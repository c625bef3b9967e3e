import io
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet

from tests.loaders.formats.reading import load, refusal


def parquet(**columns):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), stream)
    return stream.getvalue()


def test_columns_keep_their_types_and_nest_like_json():
    content = parquet(
        n=pa.array([1], pa.int8()),
        big=pa.array([2**64 - 1], pa.uint64()),
        code=pa.array(["12"]).dictionary_encode(),
        x=[0.1],
        at=pa.array([datetime(2024, 4, 3)], pa.timestamp("ns", "Europe/Oslo")),
        who=[{"name": "Ann"}],
        sums=[[Decimal("0.10")]],
        raw=[b"\xff"],
        none=[None],
    )
    result = load(content, "in.parquet")
    assert {name: (kind, value) for (name, kind), value in zip(result.types.items(), result.rows[0], strict=True)} == {
        "n": ("integer", "1"),
        "big": ("decimal", str(2**64 - 1)),
        "code": ("text", "12"),
        "x": ("float", "0.1"),
        "at": ("timestamptz", "2024-04-03 00:00:00+00:00"),
        "who.name": ("text", "Ann"),
        "sums": ("text", "[0.10]"),
        "raw": ("binary", "b'\\xff'"),
        "none": ("text", None),
    }


def test_files_of_different_types_meet_in_one_that_holds_both():
    files = {"a": parquet(n=[1]), "b": parquet(n=[Decimal("0.25")]), "c.csv": "n\n1.5\n"}
    assert load(files).rows == [["1.00"], ["0.25"], ["1.50"]]


def test_a_declared_type_is_checked_and_damage_is_refused():
    assert "in.parquet, row 2, column 'n'" in refusal(parquet(n=[1.0, 1.5]), "in.parquet", columns={"n": "integer"})
    assert "cannot be read" in refusal(parquet(n=[1])[:-9], "in.parquet")
