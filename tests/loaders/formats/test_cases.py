import json
from decimal import Decimal
from pathlib import Path

import pytest

from tests.loaders.formats.reading import load, refusal

FOLDER = Path(__file__).with_name("cases")
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_each_sample_gives_its_right_result(case):
    content, options = (FOLDER / case["file"]).read_bytes(), case.get("set", {})
    if "error_names" in case:
        message = refusal(content, case["file"], **options)
        assert [word for word in [case["file"], *case["error_names"]] if word not in message] == []
        return

    def by_value(rows):
        kinds = case["columns"].values()
        return [
            [Decimal(v) if v and kind == "decimal" else v for v, kind in zip(row, kinds, strict=True)] for row in rows
        ]

    result = load(content, case["file"], **options)
    assert list(result.types.items()) == list(case["columns"].items())
    assert by_value(result.rows) == by_value(case["rows"])
