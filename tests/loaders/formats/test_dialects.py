from pathlib import Path

import pytest

from tests.loaders.formats.reading import load, refusal

CLEAN = [{"id": 1, "city": "Bodø"}, {"id": 2, "city": "Nîmes"}]


@pytest.mark.parametrize(
    "text",
    [
        "id,city\n--,--\n1,Bodø\n2,Nîmes\n",
        "id,city\n---,-----\n1,Bodø\n2,Nîmes\n",
        " id | city \n----+------\n  1 | Bodø\n  2 | Nîmes\n",
        "| id | city |\n|----|------|\n| 1 | Bodø |\n| 2 | Nîmes |\n",
        "=====,=====\nid,city\n1,Bodø\n2,Nîmes\n",
        "Report\n------\nid,city\n1,Bodø\n2,Nîmes\n",
        "'id';'city'\n1;'Bodø'\n2;'Nîmes'\n",
        '="id",="city"\n1,="Bodø"\n2,"=""Nîmes"""\n',
        "id\tcity\r\n1\tBodø\r\n2\tNîmes\r\n".encode("utf-16"),
        "\ufeffid,city\n1,Bodø\n2,Nîmes\n".encode("utf-16-be"),
    ],
)
def test_what_other_programs_write_reads_like_a_clean_file(text):
    assert load(text).table.to_pylist() == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("a.csv", "v\nНева\n"), ("a.json", '[{"v": "Нева"}]')])
def test_a_byte_order_mark_overrides_the_declared_encoding(name, text, encoding):
    assert load(text.encode(encoding), name, encoding="cp1251").rows == [["Нева"]]


@pytest.mark.parametrize(
    ("text", "option", "options"),
    [
        ("id city\n1 Bodø\n2 Nîmes\n", "`delimiter`", {"delimiter": "space"}),
        ('"id" "city"\n1 "Bodø"\n2 "Nîmes"\n', "`delimiter`", {"delimiter": "space"}),
        ("id¦city\n1¦Bodø\n2¦Nîmes\n", "`delimiter`", {"delimiter": "¦"}),
        ("id,city\n1,Bodø\n2,Nîmes\n".encode("utf-32"), "`encoding`", {"encoding": "utf-32"}),
        ("id:city\n1:Bodø\n2:Nîmes\n", "`delimiter`", {"delimiter": ":"}),
        ("id\x01city\n1\x01Bodø\n2\x01Nîmes\n", "`delimiter`", {"delimiter": "\x01"}),
        ("Export\nid~city\n1~Bodø\n2~Nîmes\n", "`delimiter`", {"delimiter": "~"}),
        ("id,city\n1,'Bodø'\n2,'Nîmes'\n", "quoting=single", {"quoting": "single"}),
    ],
)
def test_a_dialect_that_is_not_clear_names_the_option_that_reads_it(text, option, options):
    assert option in refusal(text)
    assert load(text, **options).table.to_pylist() == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        "id,a;b,c\n1,x;y,2\n3,z;w,4\n",
        "tags\nred;blue\ngreen;red\n",
        "name   city\nAnn    Oslo\nBob    Rome\n",
        '"id;name"\n"1;a"\n"2;b"\n',
        "id,name\n1;a\n2;b\n",
        "ID   FULL NAME   CITY\n1    Ann Lee     Oslo\n2    Bob         New York City\n",
        "a,b,c;\n1,2,3;\n4,5,6;\n",
        "1 2.5 3\n4 5.5 6\n",
    ],
)
def test_no_delimiter_is_chosen_in_silence(text):
    assert "in.csv" in refusal(text)
    assert len(load(text, delimiter="none", header_line=1).table.columns) == 1


@pytest.mark.parametrize(
    "text",
    [
        "Full name\nAnn Lee\nBob Ray\n",
        "Created at\n2024-04-01 10:00\n2024-04-02 11:00\n",
        '"Last, first"\n"Lee, Ann"\n"Ray, Bob"\n',
        'tags\n"a,b"\n"c,d"\n',
        "url\nhttp://a.example/x\nhttp://b.example/y\n",
        "Street address\nStorgata 1\nKirkeveien 22\n",
        "order_id\nA_1\nB_2\n",
        "Sum total\n1 234\n5 678\n",
    ],
)
def test_a_single_column_needs_no_option(text):
    assert load(text).table.shape == (2, 1)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r'"say \"hi\", now"', 'say "hi", now'),
        (r'"5\""', '5"'),
        (r"a\,b\\", "a,b\\"),
        ("a\\\nb", "a\nb"),
        (r'"\"\n\d"', '"\n\\d'),
    ],
)
def test_backslash_escapes_are_named_and_then_read(written, value):
    text = f"id,v\n1,{written}\n2,\\N\n"
    assert "backslash_escapes=true" in refusal(text)
    assert load(text, backslash_escapes=True).rows == [["1", value], ["2", None]]


@pytest.mark.parametrize("title", ["Sales, May;;\n\n", "Sales, May\nAcme, Oslo\n", "Sales, May\n\n"])
@pytest.mark.parametrize("name", ["sum", "sum, kr"])
def test_commas_in_titles_and_amounts_do_not_make_the_comma_the_delimiter(title, name):
    table = load(f"{title}id;shop;{name}\n1;a;1,50\n2;b;7,25\n").table
    assert (table.column_names, len(table)) == (["id", "shop", name], 2)


def test_a_mark_in_every_value_does_not_turn_the_header_into_a_title():
    assert load("id,my tags\n1,a|b\n2,c|d\n").rows == [["1", "a|b"], ["2", "c|d"]]


def test_the_reference_dags_file_is_read():
    assert (
        len(
            load(Path(__file__).parents[3].joinpath("dags/data_engineering/sales_csv/data/sales.csv").read_bytes()).rows
        )
        == 10
    )


def test_a_backslash_is_text_by_default():
    assert load('id,v\n1,"C:\\new\\"\n').rows == [["1", "C:\\new\\"]]


def test_rows_may_leave_out_empty_fields_only_with_the_option():
    text = "id,a,b\n1,x,y\n2,x\n3\n4,x,y\n"
    assert "short_rows=true" in refusal(text)
    assert load(text, short_rows=True).rows[1:3] == [["2", "x", None], ["3", None, None]]
    assert "4 fields" in refusal(text + "5,x,y,z\n", short_rows=True)


@pytest.mark.parametrize("row", ['2,6"Cap, blue"', '2"x,y",z', '2,Bo"12, High St"'])
def test_a_lost_separator_before_a_quoted_field_is_a_bad_row(row):
    assert "line 3" in refusal(f"id,a,b\n1,5,x\n{row}\n3,7,y\n")


def test_inch_marks_and_apostrophes_are_text():
    rows = [['5" disk', '12"'], ['2"x4"', '1/2"'], ['50"N', '8"'], ["'tis", "Jones'"]]
    assert load("a,b\n" + "".join(",".join(row) + "\n" for row in rows)).rows == rows


@pytest.mark.parametrize(
    "text",
    ["$5.00,a\n$6.00,b\n", "10:00,a\n11:30,b\n", "a@x.example,a\nb@x.example,b\n", ".5,a\n.25,b\n", "5%,a\n6%,b\n"],
)
def test_a_first_row_of_values_is_no_header(text):
    assert "column_names" in refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        "<meta charset=utf-8><style>td{}</style>" + " " * 2000 + "<table><tr><td>1</td></tr></table>",
        "Report<br><table><tr><td>1</td></tr></table>",
        "<!-- made by us --><html><body></body></html>",
        "MIME-Version: 1.0\nContent-Type: multipart/related\n",
    ],
)
def test_a_web_page_named_xls_is_refused(text):
    assert "HTML" in refusal(text, "in.xls")
