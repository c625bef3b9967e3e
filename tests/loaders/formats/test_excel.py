import io
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
import xlwt
from odf import opendocument, table, text

from tests.loaders.formats.reading import load, refusal


def saved(book):
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_cells_keep_their_kinds():
    book = workbook(
        ["n", "sum", "day", "at", "clock", "long", "ok", "code"],
        [
            1,
            0.1 + 0.2,
            date(2024, 4, 3),
            datetime(2024, 4, 3, 10, 11, 12),
            time(9, 30),
            timedelta(hours=36),
            True,
            "007",
        ],
        ["2", "1 234,56", "25.04.2024", datetime(2024, 4, 4), time(0, 0, 1), timedelta(minutes=5), False, 12],
        [3, 1.234],
    )
    result = load(saved(book), "misnamed.csv")
    assert list(result.types.values()) == ["integer", "decimal", "date", "timestamp", "time", "text", "boolean", "text"]
    assert result.rows == [
        ["1", "0.300", "2024-04-03", "2024-04-03 10:11:12", "09:30:00", "36:00:00", "True", "007"],
        ["2", "1234.560", "2024-04-25", "2024-04-04 00:00:00", "00:00:01", "00:05:00", "False", "12"],
        ["3", "1.234", *[None] * 6],
    ]


def test_long_numbers_and_formatted_codes_keep_every_digit():
    book = workbook(["sum", "account", "zip"], ["99999999999999.99", "40817810099910004312", 150], [1, 1, 5003])
    book.active["A2"].data_type = book.active["B2"].data_type = "n"
    book.active["C2"].number_format = book.active["C3"].number_format = "0000"
    assert load(saved(book), "in.xlsx").rows == [
        ["99999999999999.99", "40817810099910004312", "0150"],
        ["1.00", "1", "5003"],
    ]


def test_a_merged_title_is_left_out_and_a_merged_header_is_joined():
    book = workbook([None, "Report"], [], [None, "id", "Sum"], [None, None, "in", "out"], [None, 1, 2, 3])
    for cells in ("B1:D1", "B3:B4", "C3:D3"):
        book.active.merge_cells(cells)
    assert load(saved(book), "in.xlsx").table.to_pylist() == [{"id": 1, "Sum in": 2, "Sum out": 3}]


@pytest.mark.parametrize(("cell", "shown"), [("#DIV/0!", "#DIV/0!"), ("=A3*2", "an uncalculated formula")])
def test_a_cell_without_a_value_is_a_bad_row(cell, shown):
    content = saved(workbook(["id", "v"], [1, 5], [2, cell]))
    assert f"in.xlsx, sheet 'Sheet', row 3, column 'v': the cell holds {shown}" in refusal(content, "in.xlsx")
    assert load(content, "in.xlsx", max_rejects=1).rows == [["1", "5"]]
    assert load(content, "in.xlsx", null_values=[shown]).rows == [["1", "5"], ["2", None]]


def test_no_sheet_is_dropped_silently():
    book = workbook(["id"], [1])
    book.create_sheet("Blank")
    assert load(saved(book), "in.xlsx").rows == [["1"]]
    book.create_sheet("Read me").append(["Made by the accounts system"])
    assert "Read me" in load(saved(book), "in.xlsx").notes[0]
    del book["Read me"]
    second = book.create_sheet("Май")
    second.append(["id"])
    second.append([2])
    assert "Set `sheet`" in refusal(saved(book), "in.xlsx")
    assert "no sheet matches" in refusal(saved(book), "in.xlsx", sheet="June")
    assert load(saved(book), "in.xlsx", sheet="Май").rows == [["2"]]
    assert load(saved(book), "in.xlsx", sheet="*").rows == [["1"], ["2"]]
    second.sheet_state = "hidden"
    assert "Май" in load(saved(book), "in.xlsx").notes[0]


def test_a_total_row_stops_the_load_until_an_option_is_set():
    content = saved(workbook(["id", "n"], [1, 5], [2, 6], ["Total", 11]))
    assert "footer_rows=1" in refusal(content, "in.xlsx")
    assert load(content, "in.xlsx", footer_rows=1).rows == [["1", "5"], ["2", "6"]]


def test_a_stray_far_cell_is_refused_but_far_formatting_is_not():
    book = workbook(["id"], [1])
    book.active["XFD1048576"].number_format = "0.00"
    assert load(saved(book), "in.xlsx").rows == [["1"]]
    book.active["XFD1048576"] = "x"
    assert "limits.sheet_cells" in refusal(saved(book), "in.xlsx")


@pytest.mark.parametrize(
    "content", [saved(workbook(["id"]))[:-30], b"\xd0\xcf\x11\xe0" + bytes(2000), b"text"], ids=len
)
def test_a_damaged_workbook_is_refused(content):
    assert "damaged" in refusal(content, "in.xlsx")


def test_xls_is_read():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Лист1")
    cells = [("Счёт", 7, "000"), ("Сумма", 1234.56, "#,##0.00"), ("Дата", date(2024, 4, 3), "DD.MM.YYYY")]
    for column, (name, value, shown) in enumerate(cells):
        sheet.write(0, column, name)
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=shown))
    assert load(saved(book), "in.xls").rows == [["007", "1234.56", "2024-04-03"]]


def ods(repeat):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="One")
    header = [(name, {"valuetype": "string"}) for name in ("code", "sum", "day")]
    cells = [
        ("007", {"valuetype": "float", "value": "7"}),
        ("1E14", {"valuetype": "float", "value": "99999999999999.99"}),
        ("03.04.24", {"valuetype": "date", "datevalue": "2024-04-03"}),
    ]
    for row, times in ((header, 1), (cells, repeat), ([("", {})], 1_000_000)):
        sheet.addElement(line := table.TableRow(numberrowsrepeated=times))
        for shown, attributes in row:
            line.addElement(cell := table.TableCell(**attributes))
            cell.addElement(text.P(text=shown)) if shown else None
    book.spreadsheet.addElement(sheet)
    return saved(book)


def test_ods_is_read_and_its_repeats_are_bounded():
    assert load(ods(2), "in.ods").rows == [["007", "99999999999999.99", "2024-04-03"]] * 2
    assert "limits.sheet_cells" in refusal(ods(10**9), "in.ods")


@pytest.mark.parametrize(
    "moves",
    [{"xl/": ""}, {"xl/": "book/"}, {"/xl/worksheets/": "../data/", "xl/worksheets/": "data/"}, {"sheet1": "Sheet1"}],
    ids=str,
)
def test_a_workbook_may_keep_its_parts_anywhere(moves):
    def moved(text):
        for old, new in moves.items():
            text = text.replace(old, new)
        return text

    book = workbook(["id", "zip"], [1, 150])
    book.active["B2"].number_format = "0000"
    with zipfile.ZipFile(io.BytesIO(saved(book))) as source, zipfile.ZipFile(stream := io.BytesIO(), "w") as target:
        for name in source.namelist():
            text = source.read(name).decode()
            target.writestr(moved(name).replace("/", "\\"), moved(text) if name.endswith(".rels") else text)
    assert load(stream.getvalue(), "in.xlsx").rows == [["1", "0150"]]


def test_a_workbook_with_a_password_is_not_called_damaged():
    message = refusal(Path(__file__).with_name("cases").joinpath("locked.xlsx").read_bytes(), "in.xlsx")
    assert "has a password" in message
