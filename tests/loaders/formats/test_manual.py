import re
from pathlib import Path

from podyard.loaders.formats.options import Limits, ReadOptions
from tests.loaders.formats.reading import load

PAGE = (Path(__file__).parents[3] / "docs/reading.md").read_text(encoding="utf-8")


def test_the_example_reads_as_shown():
    written, shown = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
    result = load(written)
    names = [f"{name}: {kind}" for name, kind in result.types.items()]
    assert [" | ".join(row) for row in [names, *result.rows]] == shown.splitlines()


def test_the_table_of_types_is_true():
    rows = re.findall(r"^\| (`.+?`) \| ([a-z]+) \|", PAGE, re.MULTILINE)
    columns = ["v;w\n" + "".join(f"{value};x\n" for value in re.findall("`(.+?)`", values)) for values, _ in rows]
    assert len(rows) > 10
    assert [load(column).types["v"] for column in columns] == [kind for _, kind in rows]


def test_every_option_and_limit_is_listed():
    assert [name for name in ReadOptions.model_fields if f"| `{name}` |" not in PAGE] == []
    assert [name for name, value in Limits() if f"| `limits.{name}` | {value} |" not in PAGE] == []
