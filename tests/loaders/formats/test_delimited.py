import pytest
from pydantic import ValidationError

from podyard.loaders.formats.options import ReadOptions
from tests.loaders.formats.reading import load, refusal


@pytest.mark.parametrize(
    "text",
    [
        "id,city\r1,Bodø\r2,Nîmes\r",
        "id,city\r\r\n1,Bodø\r\r\n2,Nîmes",
        "id\tcity\n1\tBodø\n2\tNîmes\n\x1a",
        "id|city\n1|Bodø\n2|Nîmes\n",
        '"id","city"\n"1","Bodø"\n"2","Nîmes"',
        'id, city\n1, "Bodø"\n2, Nîmes\n',
        "id;city;\n1;Bodø;\n2;Nîmes;\n",
        "id;city\n1;Bodø;\n2;Nîmes;\n",
        "id;city;;\n1;Bodø\n2;Nîmes\n",
        ";id;city\n;1;Bodø\n;2;Nîmes\n",
        "\n\nid,city\n\n1,Bodø\n,\n  \n , \n2,Nîmes\n\n",
        "Report, January\nid;city\n1;Bodø\n2;Nîmes\n",
        "Report\nMade on 03.04.2024\nid,city\n1,Bodø\n2,Nîmes\n",
        '"Нева" ООО, отчёт\n\nid;city\n1;Bodø\n2;Nîmes\n',
        "Account:;123\n\nid;city\n1;Bodø\n2;Nîmes\n",
        "Client:;ACME;;\nAccount:;123;;\n;;;\nid;city;;\n1;Bodø;;\n2;Nîmes;;\n",
        '\ufeff"sep=;"\nid;city\n1;Bodø\n2;Nîmes\n',
        ' id ,"city\n"\n1,Bodø\n2,Nîmes\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    assert load(text).table.to_pylist() == [{"id": 1, "city": "Bodø"}, {"id": 2, "city": "Nîmes"}]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("amount\n1,5\n2,25\n3\n", ["amount"], [["1.50"], ["2.25"], ["3.00"]]),
        ("name\nSmith, John\nDoe, Jane\n", ["name"], [["Smith, John"], ["Doe, Jane"]]),
        ("name\nAnn\nBob\nx;y\nEve\n", ["name"], [["Ann"], ["Bob"], ["x;y"], ["Eve"]]),
        ("Sum, rub;Tax, rub\n1,5;2,5\n", ["Sum, rub", "Tax, rub"], [["1.5", "2.5"]]),
        ("id,tags\n1,a;b\n2,c;d\n", ["id", "tags"], [["1", "a;b"], ["2", "c;d"]]),
        ("a,a,A,a_2,\nv,w,x,y,z\n", ["a", "a_3", "A_4", "a_2", "column_5"], [list("vwxyz")]),
        (",name\nx,Ann\ny,Bob\n", ["column_1", "name"], [["x", "Ann"], ["y", "Bob"]]),
        (
            "region,2023,2024\nnorth,5,6\nsouth,7,8\n",
            ["region", "2023", "2024"],
            [["north", "5", "6"], ["south", "7", "8"]],
        ),
        ("Client;ACME\nPeriod;May\na;b;c\n1;2;3\n", ["a", "b", "c"], [["1", "2", "3"]]),
        ('id;name\n1;"Нева" ООО\n2;ООО "Ока"\n', ["id", "name"], [["1", '"Нева" ООО'], ["2", 'ООО "Ока"']]),
        ("id,note\n1, padded \n", ["id", "note"], [["1", " padded "]]),
        ("firm,n\nTotal,5\nEquinor,6\n", ["firm", "n"], [["Total", "5"], ["Equinor", "6"]]),
    ],
)
def test_odd_tables_keep_every_name_and_value(text, names, rows):
    result = load(text)
    assert (result.table.column_names, result.rows) == (names, rows)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('id,v\n1,"a\nb"\n\n2\n', ["line 5", "column 'v'", "1 fields"]),
        ("id,v\na,b,x\nc,d,y\n", ["line 2", "3 fields"]),
        ("id,name,note\n1,Ann,x\n2,Smith, John,\n3,Bob,y\n", ["line 3", "4 fields"]),
        ('id,v\n1,a\n2,"b\n3,c\n', ["line 3", "column 'v'", "quote"]),
        ('id,v\n1,a\n2,"b', ["line 3", "quote"]),
        ('id,"v\n1,a\n2,b\n', ["line 1", "quote"]),
        ('id;v\n1;"ООО "Нева""\n', ["line 2", "quote"]),
        ("1,2.5\n2,3.5\n3,4.5\n", ["line 1", "column_names"]),
        ("id,sum\n,руб.\n1,5\n", ["line 2", "subheader_rows=1"]),
        ("id,name,sum\n1,2,3\n1,Ann,5\n", ["line 2", "subheader_rows=1"]),
        ("", ["empty"]),
        ("id,v\n1,a\nid,v\n2,b\n", ["line 3", "repeats the header"]),
        ("id;sum\n1;5\n2;6\nИтого:;11\n", ["line 4", "footer_rows=1"]),
        ("id,v,n\n1,a,5\n,Total,5\n,,\nSigned by us,,\n", ["line 3", "footer_rows=2"]),
        ("id,v\n1,a\n,\nMade by the system,\n", ["line 4", "footer_rows=1"]),
        ("id,v\n1,a\n".encode("utf-16-le"), ["encoding"]),
        (b"id,v\n" + b"1,abcdefghij\n" * 200_000 + b"2,\xff\n" + b"1,abcdefghij\n" * 9_000, ["encoding"]),
        ("<!DOCTYPE html><html><body>Log in</body></html>", ["HTML"]),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(text, words):
    message = refusal(text)
    assert [word for word in ["in.csv", *words] if word not in message] == []


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1,a\n2,b\n", {"column_names": ["id", "v"]}),
        ("x,y\n1,a\n2,b\n", {"column_names": ["id", "v"], "header_line": 1}),
        ('a,b\n"c\nid,v\n1,a\n2,b\n', {"header_line": 3}),
        ("id,v\n1,a\n2,b\nTotal,2\n,\nSigned\n\n", {"footer_rows": 2}),
        ("id,v\n(n),(text)\n1,a\n2,b\n", {"subheader_rows": 1}),
        ("id~v\n1~a\n2~b\n", {"delimiter": "~"}),
        ("id,v\n1,a\n2,b\n".encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_options_describe_what_cannot_be_seen(text, options):
    assert load(text, **options).table.to_pylist() == [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}]


def test_quotes_can_be_plain_text():
    assert load('id\tv\n1\t"a\n2\tb"\n', quoting=False).rows == [["1", '"a'], ["2", 'b"']]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_bad_value_far_into_a_file_has_its_true_line(end):
    text = "n,note\n" + '1,"two\nlines of some length"\n\n' * 100_000 + "x,last\n"
    assert "line 300002, column 'n'" in refusal(text.replace("\n", end), columns={"n": "integer", "note": "text"})


def test_a_long_field_and_an_endless_quote_are_refused():
    assert "line 3, column 'v'" in refusal(f"id,v\n1,a\n2,{'x' * 101}\n", limits={"field_bytes": 100})
    endless = 'id,v\n1,a\n2,"b\n' + "3,cccccccccccccccccccc\n" * 800_000
    assert "line 3: a row is too long, or a quote is never closed" in refusal(endless, limits={"field_bytes": 100})


def test_a_field_longer_than_a_block_is_read():
    long = "xy,\n" * 700_000
    assert load(f'id,v\n1,"{long}"\n2,b\n').rows == [["1", long], ["2", "b"]]


def test_too_many_columns_are_refused():
    assert "limits.columns" in refusal(",".join(f"c{number}" for number in range(1601)))
    assert "limits.columns" in refusal("id" + "," * 100_000 + "\n1\n")


def test_an_empty_file_adds_nothing_and_is_noted():
    result = load({"a.csv": "", "b.csv": "\n\n", "c.csv": "id\n1\n"})
    assert (result.rows, result.notes) == ([["1"]], ["a.csv is empty"])


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "rot13"},
        {"delimiter": "ab"},
        {"columns": {"a": "money"}},
        {"columns": {"a": "decimal(2,5)"}},
        {"date_format": "DD/MM/YYYY"},
        {"timezone": "Oslo"},
    ],
)
def test_a_wrong_option_is_refused_before_any_reading(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)
