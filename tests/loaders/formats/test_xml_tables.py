"""Reading an XML table by column must give just what reading it by row does."""

import random

import pytest

from podyard.loaders.errors import TerminalError
from podyard.loaders.formats import xml
from tests.loaders.formats.reading import load

CELLS = ["<b>2</b>", "<b/>", "<b>\n  2\n</b>", "<b> 2</b>", "<b><![CDATA[<2>]]></b>", "<b>&amp;</b>"]
ODD_ROWS = [
    "<row><a>1</a></row>",
    "<row><a>1</a><a>2</a></row>",
    "<row><b>2</b><a>1</a></row>",
    "<row><a>1</a><c>3</c></row>",
    "<row><a>1</a><b>2</b><b>3</b></row>",
    "<row id='7'><a>1</a><b>2</b></row>",
    "<row><a unit='kg'>1</a><b>2</b></row>",
    "<row><a><b>1</b></a><b>2</b></row>",
    "<row>own<a>1</a><b>2</b></row>",
    "<row><a>1</a><o:b xmlns:o='other'>2</o:b></row>",
    "<row/>",
    "<other><a>1</a><b>2</b></other>",
    "<count>3</count>",
]


def outcome(text):
    try:
        result = load(text, "in.xml")
    except TerminalError as error:
        return str(error)
    return result.table, result.notes


@pytest.mark.parametrize("odd", ["", *ODD_ROWS])
def test_reading_by_column_and_by_row_agree_on_an_irregular_row(odd, monkeypatch):
    chance = random.Random(odd)
    monkeypatch.setattr(xml, "BATCH_BYTES", 1024)
    for place in (0, 60, *chance.sample(range(60), 6)):
        rows = [f"<row><a>{number}</a>{chance.choice(CELLS)}</row>" for number in range(60)]
        text = "\n".join(["<rows xmlns='own'>", *rows[:place], odd, *rows[place:], "</rows>"])
        monkeypatch.setattr(xml, "MANY_ROWS", 1)
        by_column = outcome(text)
        monkeypatch.setattr(xml, "MANY_ROWS", 10**9)
        assert by_column == outcome(text)
        assert odd or len(by_column[0]) == 60
