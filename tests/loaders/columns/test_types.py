from decimal import Decimal

import pyarrow as pa
import pytest

from tests.loaders.formats.reading import load, refusal


def column(*values, delimiter=";"):
    return f"id{delimiter}v\n" + "".join(f'{number}{delimiter}"{value}"\n' for number, value in enumerate(values))


def values_of(result):
    return [row[1] for row in result.rows]


@pytest.mark.parametrize(
    ("written", "kind", "expected"),
    [
        (["1", "-2", "0", "", " 7 ", " "], "integer", ["1", "-2", "0", None, "7", None]),
        (["9223372036854775807", "-9223372036854775808"], "integer", ["9223372036854775807", "-9223372036854775808"]),
        (["1 234", "1\u00a0234\u00a0567", "1\u202f000", "1'234"], "integer", ["1234", "1234567", "1000", "1234"]),
        (["1,234", "1,234,567"], "integer", ["1234", "1234567"]),
        (["1.234", "1.234.567"], "integer", ["1234", "1234567"]),
        (["+5", "−3"], "integer", ["5", "-3"]),
        (["1,234", "12.5"], "decimal", ["1234.0", "12.5"]),
        (["1.234", "12,5"], "decimal", ["1234.0", "12.5"]),
        (["1,234", "12,5"], "decimal", ["1.234", "12.500"]),
        (["1.234", "0.125"], "decimal", ["1.234", "0.125"]),
        (["1.234,56", "−7,1", ",5"], "decimal", ["1234.56", "-7.10", "0.50"]),
        (["(1,234.50)", "12.50-", "+1"], "decimal", ["-1234.50", "-12.50", "1.00"]),
        (["1.23456E+03"], "decimal", ["1234.56"]),
        (["1e-05", "0.5"], "decimal", ["0.00001", "0.50000"]),
        (["12345678901234567890123.45"], "decimal", ["12345678901234567890123.45"]),
        (["true", "FALSE", ""], "boolean", ["True", "False", None]),
        (["9:30", "23:59:59.5", "1:05 PM"], "time", ["09:30:00", "23:59:59.500000", "13:05:00"]),
        (["2024-04-03", "2024/4/3", "03.04.2024", "3.4.2024 г."], "date", ["2024-04-03"] * 4),
        (["3 апреля 2024", "3. april 2024", "3 avr. 2024", "April 3rd, 2024"], "date", ["2024-04-03"] * 4),
        (["03-APR-2024", "1er août 2024", "17. mai 2024"], "date", ["2024-04-03", "2024-08-01", "2024-05-17"]),
        (["4/3/2024", "4/25/2024"], "date", ["2024-04-03", "2024-04-25"]),
        (["03/03/2024", "29.02.2000"], "date", ["2024-03-03", "2000-02-29"]),
        (["2024-04-03", "2024-04-03T10:11"], "timestamp", ["2024-04-03 00:00:00", "2024-04-03 10:11:00"]),
        (["25.04.2024 9:05", "4/25/2024 12:05 AM"], "timestamp", ["2024-04-25 09:05:00", "2024-04-25 00:05:00"]),
        (["2024-04-03 10:11:12.1234560"], "timestamp", ["2024-04-03 10:11:12.123456"]),
        (["2024-04-03T10:00:00+03:00", "2024-04-03 07:00 UTC"], "timestamptz", ["2024-04-03 07:00:00+00:00"] * 2),
        (["Wed, 03 Apr 2024 10:00:00 +0300"], "timestamptz", ["2024-04-03 07:00:00+00:00"]),
    ],
)
def test_usual_spellings_need_no_option(written, kind, expected):
    result = load(column(*written))
    assert (result.types["v"], values_of(result)) == (kind, expected)


@pytest.mark.parametrize(
    "written",
    [
        ["1", "007"],
        ["+4722334455", "+79161234567"],
        ["+47 223 344 555"],
        ["22 33 44 55"],
        ["(495)", "(812)"],
        ["9223372036854775808", "1"],
        ["340282366920938463463374607431768211457.5"],
        ["192.168.100.200"],
        ["1.2.3", "1.10.24"],
        ["4,08178E+19"],
        ["12E3", "1"],
        ["0x10"],
        ["NaN", "1.5"],
        ["NULL", "N/A", "1"],
        ["١٢٣"],
        ["yes", "no"],
        ["2024-02-30", "2024-02-28"],
        ["29.02.1900"],
        ["2024-04-03 10:11:12.123456789"],
        ["2024-04-03", "5"],
        ["25:00"],
        [" ", "  "],
        ["-"],
    ],
)
def test_what_a_type_would_change_stays_text(written):
    result = load(column(*written))
    assert (result.types["v"], values_of(result)) == ("text", written)


@pytest.mark.parametrize(
    ("written", "option"),
    [
        (["1,234", "5"], "decimal_mark"),
        (["1.234"], "decimal_mark"),
        (["1.5", "2,5", "1,234"], "decimal_mark"),
        (["03/04/2024"], "date_format"),
        (["25/04/2024", "04/25/2024"], "date_format"),
        (["25.04.24"], "date_format"),
        (["25-Apr-24"], "date_format"),
        (["2024-04-03 10:00", "2024-04-03 10:00Z"], "timezone"),
    ],
)
def test_what_is_ambiguous_names_the_column_and_the_option(written, option):
    message = refusal(column(*written))
    assert all(word in message for word in ("in.csv, line", "'v'", option))


@pytest.mark.parametrize(
    ("written", "options", "expected"),
    [
        ("1,234", {"decimal_mark": ","}, "1.234"),
        ("1,234", {"decimal_mark": {"V": "."}}, "1234"),
        ("1.234", {"decimal_mark": ","}, "1234"),
        ("03/04/2024", {"date_format": "%m/%d/%Y"}, "2024-03-04"),
        ("03.04.2024", {"date_format": "%m.%d.%Y"}, "2024-03-04"),
        ("03/04/2024 10:00", {"date_format": "%d/%m/%Y"}, "2024-04-03 10:00:00"),
        ("03.04.24", {"date_format": "%d.%m.%y"}, "2024-04-03"),
        ("03.04.69", {"date_format": "%d.%m.%y"}, "1969-04-03"),
        ("20240403", {"date_format": "%Y%m%d"}, "2024-04-03"),
        ("2024-03-04", {"date_format": "%Y-%d-%m"}, "2024-04-03"),
        ("20240403T101112", {"date_format": "%Y%m%dT%H%M%S"}, "2024-04-03 10:11:12"),
        ("2024-07-01 12:00", {"timezone": "Europe/Oslo"}, "2024-07-01 10:00:00+00:00"),
        ("NULL", {"null_values": ["NULL"]}, None),
        ("007", {"columns": {"v": "integer"}}, "7"),
        ("5.00", {"columns": {"v": "integer"}}, "5"),
        ("12", {"columns": {"v": "text"}}, "12"),
        ("1,5E+3", {"columns": {"v": "decimal(9,2)"}}, "1500.00"),
        ("1.5" + "0" * 90, {"columns": {"v": "decimal(9,2)"}}, "1.50"),
        ("1.2345", {"columns": {"v": "decimal"}}, "1.2345"),
        ("1 234,5", {"columns": {"v": "float"}}, "1234.5"),
        ("Нет", {"columns": {"v": "boolean"}}, "False"),
        ("2024-04-03 00:00:00", {"columns": {"v": "date"}}, "2024-04-03"),
    ],
)
def test_options_settle_a_spelling(written, options, expected):
    assert values_of(load(column(written), **options)) == [expected]


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ("0x10", {"columns": {"v": "integer"}}),
        ("1-2", {"columns": {"v": "decimal(9,2)"}}),
        ("1.5", {"columns": {"v": "integer"}}),
        ("4.08178E+11", {"columns": {"v": "integer"}}),
        ("9223372036854775808", {"columns": {"v": "integer"}}),
        ("0.125", {"columns": {"v": "decimal(9,2)"}}),
        ("12345678.5", {"columns": {"v": "decimal(9,2)"}}),
        ("340282366920938463463374607431768211457", {"columns": {"v": "decimal(38,2)"}}),
        ("1e999", {"columns": {"v": "float"}}),
        ("maybe", {"columns": {"v": "boolean"}}),
        ("31.02.2024", {"columns": {"v": "date"}}),
        ("2024-04-03 10:00", {"columns": {"v": "date"}}),
        ("2024-04-03 10:00Z", {"columns": {"v": "timestamp"}}),
        ("03/04/24", {"date_format": "%d/%m/%Y"}),
        ("04/25/2024", {"date_format": "%d/%m/%Y"}),
        ("soon", {"date_format": {"v": "%d/%m/%Y"}}),
        ("2024-10-27 02:30", {"timezone": "Europe/Oslo"}),
        ("2024-03-31 02:30", {"timezone": "Europe/Oslo"}),
        ("007", {"existing": [("v", pa.int64())]}),
        ("+4722334455", {"existing": [("v", pa.int64())]}),
        ("40000", {"existing": [("v", pa.int16())]}),
        ("0.125", {"existing": [pa.field("v", pa.decimal128(38, 2), metadata={"fixed": "1"})]}),
    ],
)
def test_a_value_that_does_not_fit_is_a_bad_row(written, options):
    assert f"in.csv, line 3, column 'v': {written!r} does not fit" in refusal(column("", written), **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1.234,x\n", ["1.234", "x"]),
        ('a,b\n"1,234",12.50\n', ["1234", "12.50"]),
        ("a;b\n1,234;12,50\n", ["1.234", "12.50"]),
        ("a;b\n1.234;1.234,50\n", ["1234", "1234.50"]),
        ("a;b\n03/04/2024;25/04/2024\n", ["2024-04-03", "2024-04-25"]),
    ],
)
def test_the_rest_of_the_file_settles_a_column(text, expected):
    assert load(text).rows == [expected]


def test_a_decimal_comma_elsewhere_does_not_turn_a_rate_into_thousands():
    assert "decimal_mark" in refusal("rate;amount\n1.234;12,50\n")


def test_the_last_row_of_the_last_file_affects_the_type():
    result = load({"a.csv": "n,d,c\n" + "1,03/04/2024,5\n" * 200_000, "b.csv": "C,N,D\n007,0.5,04/25/2024\n"})
    assert result.types == {"n": "decimal", "d": "date", "c": "text"}
    assert list(
        result.table.slice(0, 1).cast(pa.schema(dict.fromkeys("ndc", pa.string()))).to_pylist()[0].values()
    ) == [
        "1.0",
        "2024-03-04",
        "5",
    ]
    assert result.sources[-2:] == ["a.csv", "b.csv"]


def test_with_declared_types_a_late_row_still_settles_the_early_ones():
    text = "n;d\n" + "1.234;03/04/2024\n" * 300_000 + "1,5;04/25/2024\n"
    table = load(text, columns={"n": "decimal(9,2)", "d": "date"}).table
    assert (len(table), table["n"][0].as_py(), str(table["d"][0])) == (300_001, Decimal(1234), "2024-03-04")


def test_the_destination_gives_names_and_types_and_a_decimal_grows():
    existing = [("Zip", pa.string()), ("Amount", pa.decimal128(38, 1)), ("gone", pa.int64())]
    result = load("zip,amount,new\n5003,0.125,1\n", existing=existing)
    assert result.table.to_pylist() == [{"Zip": "5003", "Amount": Decimal("0.125"), "new": 1}]


def test_bad_rows_up_to_the_stated_number_are_set_aside():
    files = {"a.csv": "id,n\n1,x\n2,2\n3,3,3\n", "b.csv": "id,n\n4,4\n5,y\n"}
    result = load(files, columns={"n": "integer"}, max_rejects=3)
    assert (result.rows, result.sources) == ([["2", "2"], ["4", "4"]], ["a.csv", "b.csv"])
    places = sorted((reject.file, reject.line, reject.text) for reject in result.rejects)
    assert places == [
        ("a.csv", 2, '{"id": "1", "n": "x"}'),
        ("a.csv", 4, "3,3,3"),
        ("b.csv", 3, '{"id": "5", "n": "y"}'),
    ]
    assert "max_rejects=2" in refusal(files, columns={"n": "integer"}, max_rejects=2)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["$1,234.50", "-$7.10", "$-1", "($2.00)", "3"], ["1234.50", "-7.10", "-1.00", "-2.00", "3.00"]),
        (["1 234,50\u00a0€", "-7,10 €"], ["1234.50", "-7.10"]),
        (["kr 12,50", "kr 7,10-"], ["12.50", "-7.10"]),
    ],
)
def test_a_declared_number_may_have_one_currency_sign(written, expected):
    assert values_of(load(column(*written), columns={"v": "decimal(9,2)"})) == expected
    assert values_of(load(column(*written))) == written


def test_a_second_currency_is_a_bad_row():
    assert "'€6.00' does not fit" in refusal(column("$5.00", "€6.00"), columns={"v": "decimal"})


@pytest.mark.parametrize(
    ("written", "kind"),
    [
        (["12,50+", "7,10+"], "decimal"),
        (["12.50+", "7.10-"], "decimal"),
        (["3.10+", "3.1"], "text"),
        (["65+", "-5"], "text"),
    ],
)
def test_a_plus_after_a_number_is_a_sign_only_in_amounts(written, kind):
    assert load(column(*written)).types["v"] == kind


def test_a_formula_that_only_gives_text_is_that_text():
    assert load('id,a,b\n1,="150",="0150"\n2,="",5003\n').rows == [["1", "150", "0150"], ["2", None, "5003"]]


def test_each_dialect_has_its_own_decimal_mark():
    files = {"a.csv": "id;v\n1;12,5\n2;1,234\n", "b.csv": "id,v\n3,1.234\n"}
    assert values_of(load(files)) == ["12.500", "1.234", "1.234"]
    assert "decimal_mark" in refusal({"a.csv": "id,v\n1,12.5\n", "b.csv": "id;v\n2;1,234\n"})
    assert "decimal_mark" in refusal({"a.csv": "id,w\n1,12.5\n", "b.csv": "id;v\n2;1.234\n"})


def test_one_dialect_does_not_settle_the_order_of_dates_in_another():
    assert "b.csv, line 2" in refusal({"a.csv": "id;v\n1;25/04/2024\n", "b.csv": "id,v\n2,03/04/2024\n"})


@pytest.mark.parametrize("written", ["9007199254740993", "0.12345678901234567891"])
def test_an_existing_float_rounds_only_when_declared(written):
    existing, fitting = (
        [("v", pa.float64())],
        ["0.30000000000000004", "0.10000000000000001", "1e22", "1.500000000000000"],
    )
    assert "columns.v=float" in refusal(column(*fitting, written), existing=existing)
    assert load(column(*fitting), existing=existing).table["v"].to_pylist() == list(map(float, fitting))
    assert load(column(written), existing=existing, columns={"v": "float"}).table["v"][0].as_py() == float(written)
