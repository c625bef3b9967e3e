import json

import pytest

from podyard.loaders.formats.files import count_records
from podyard.loaders.formats.options import ReadOptions
from podyard.loaders.items import File
from tests.loaders.formats.reading import load, refusal

TWO = [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}]
LIST = json.dumps(TWO)
LINES = "\n".join(map(json.dumps, TWO))
ROWS = "<row><id>1</id><v>a</v></row><row><id>2</id><v>b</v></row>"


@pytest.mark.parametrize(
    ("text", "records"),
    [
        (LIST, None),
        ("\ufeff" + json.dumps(TWO, indent=2), None),
        (LINES + "\r\n\r\n", None),
        ("".join(json.dumps(row, indent=1) for row in TWO), None),
        (f'{{"total": 2, "data": {{"orders": {LIST}}}, "errors": [], "links": [{{"rel": "self"}}]}}', None),
        (f'{{"other": [{{"x": 1}}], "data": {{"orders": {LIST}}}}}', "data.orders"),
        (json.dumps({"groups": [{"rows": [row]} for row in TWO] + [{"rows": []}]}), "groups.rows"),
        (f"<rows>{ROWS}</rows>", None),
        (f'\n<?xml version="1.0"?><!-- c --><a xmlns="urn:a"><total>2</total><b>{ROWS}</b></a>', None),
        ('<n:rows xmlns:n="urn:n"><n:r n:id="1" v="a"/><n:r n:id="2" v="b"/></n:rows>', None),
        ('<!DOCTYPE r [<!ENTITY e "a">]><r><x id="1"><v>&e;</v></x><x id="2"><v><![CDATA[b]]></v></x></r>', None),
        (f'<?xml version="1.0" encoding="UTF-16"?><rows>{ROWS}</rows>'.encode("utf-16"), None),
        (f"<a><other x='1'/><other x='2'/><b>{ROWS}</b></a>", "b.row"),
        (f"<a><b>{ROWS}</b></a>", "/a/b/row"),
        ("<a><g><r id='1' v='a'/></g><g><r id='2' v='b'/></g></a>", "g.r"),
    ],
)
def test_the_rows_are_found(text, records):
    assert load(text, "export", records=records).table.to_pylist() == TWO


@pytest.mark.parametrize(
    ("text", "count"),
    [
        *[(text, 0) for text in ("", "null", "[]", "{}", '{"data": null}', '{"orders": [], "next": null}', "id,v\n")],
        *[(text, 0) for text in ('{"data": {"items": []}, "total": 0}', '{"total": 0, "page": 3}', "<rows/>")],
        *[(text, 0) for text in ("<response><total>0</total><items/></response>", '<orders count="0">\n</orders>')],
        ('{"id": 1, "note": null}', 1),
        ('{"total": 5, "status": "paid"}', 1),
        ('{"account": "A", "data": null}', 1),
        ("<response><total>1</total><orders><order><id>1</id></order></orders></response>", 1),
        ("<a><b id='1'/></a>", 1),
        ("<a><b><country>NO</country></b></a>", 1),
        ("<ids><id>1</id></ids>", 1),
    ],
)
def test_a_page_is_counted_by_the_same_rules(tmp_path, text, count):
    (tmp_path / "page").write_text(text)
    assert count_records(File("page 1", tmp_path / "page"), ReadOptions()) == count


def test_json_flattens_and_keeps_every_digit():
    text = """[{"a": {"b": 1.234, "c": {"d": true}}, "list": [0.10, {"x": "ø"}],
        "big": 123456789012345678901234, "e": 1E3},
        {"a": null, "list": [], "big": 1, "e": 25e-2, "zip": "5003", "sum": "12.50", "day": "2024-04-03", "s": ""}]"""
    result = load(text, "in.json", decimal_mark={"a.b": ","})
    assert dict(zip(result.types, zip(*result.rows, strict=True), strict=True)) == {
        "a.b": ("1.234", None),
        "a.c.d": ("True", None),
        "list": ('[0.10,{"x":"ø"}]', "[]"),
        "big": ("123456789012345678901234", "1"),
        "e": ("1000.00", "0.25"),
        "zip": (None, "5003"),
        "sum": (None, "12.50"),
        "day": (None, "2024-04-03"),
        "s": (None, ""),
    }
    assert [result.types[name] for name in ("big", "zip", "sum", "day")] == ["decimal", "text", "text", "date"]


def test_json_values_of_mixed_kinds_lose_nothing():
    result = load('[{"v": 1.50, "n": 1, "N": 7}, {"v": "x", "n": "2"}, {"v": true}]', "in.json")
    assert (result.types, result.rows) == (
        {"v": "text", "n": "integer", "N_2": "integer"},
        [["1.50", "1", "7"], ["x", "2", None], ["true", None, None]],
    )


def test_xml_attributes_text_and_namespaces_become_columns():
    text = """<rows xmlns:x="urn:x" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
      <row id="1"><id>2</id><Amt Ccy="EUR">99999999999999.99</Amt><n>a</n><x:n>b</x:n><p>c <b>d</b> e</p>
      <e xsi:nil="true"/>
      </row></rows>"""
    result = load(text, "in.xml")
    assert dict(zip(result.types, result.rows[0], strict=True)) == {
        **{"@id": "1", "id": "2", "Amt.Ccy": "EUR", "Amt": "99999999999999.99"},
        **{"n": "a", "x:n": "b", "p.b": "d", "p": "c d e", "e": None},
    }


def test_an_xml_element_that_repeats_in_a_later_file_is_a_list_in_all():
    first = "<a><o><id>1</id><l n='1'/></o><o><id>2</id></o></a>"
    result = load({"1.xml": first, "2.xml": "<a><o><id>3</id><l n='2'/><l n='3'/></o></a>"})
    assert result.rows == [["1", '[{"n":"1"}]'], ["2", None], ["3", '[{"n":"2"},{"n":"3"}]']]
    assert load(first, "in.xml", lists=["l"]).rows == result.rows[:2]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("in.json", f'{{"a": {LIST}, "b": {LIST}}}', ["records", "'a' or 'b'"]),
        ("in.json", '{"id": 1, "tags": []}', ["records"]),
        ("in.json", '{"data": [], "notices": [{"id": 1}]}', ["records"]),
        ("in.json", '{"data": null, "errors": [{"message": "denied"}]}', ["denied"]),
        ("in.json", '[{"id": 1},\n{"id": 2, "id": 3}]', ["line 2", "'id'", "twice"]),
        ("in.json", '[{"id": 1},\n{"id": 2}', ["line 2", "not valid JSON"]),
        ("in.json", '[{"a.b": 1, "a": {"b": 2}}]', ["a.b"]),
        ("in.json", '[{"v": "\\ud800"}]', ["line 1", "surrogate"]),
        ("in.json", "[" * 100_000, ["nested too deeply"]),
        ("in.json", '{"a":' * 5000, ["nested too deeply"]),
        ("in.json", '[{"v": "Нева"}]'.encode("cp1251"), ["encoding"]),
        ("in.jsonl", '{"id": 1}\n{"id": 2\n{"id": 3}\n', ["line 2", "not valid JSON"]),
        ("in.xml", f"<rows>{ROWS}\n<row>", ["line 2", "not valid XML"]),
        ("in.xml", "<r><debit n='1'/><debit n='2'/><credit n='3'/></r>", ["records", "'debit' or 'credit'"]),
        ("in.xml", "<r><a><x n='1'/><x n='2'/></a><b><y n='1'/><y n='2'/></b></r>", ["records"]),
        ("in.xml", "<r><order><id>1</id><line n='1'/><line n='2'/></order></r>", ["records"]),
        ("in.xml", "<rows><row><v>Нева</v></row></rows>".encode("cp1251"), ["encoding"]),
        ("in.xml", "<a>" * 5000, ["not valid XML"]),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_a_bad_document_is_refused_with_the_cause(name, text, words):
    message = refusal(text, name)
    assert [word for word in [name, *words] if word not in message] == []


@pytest.mark.parametrize("text", [f'{{"data": {LIST}}}', f"<rows>{ROWS}</rows>", f'{{"links": {LIST}}}'])
def test_a_misspelled_path_is_not_an_empty_result(text):
    assert "nothing at records='dta'" in refusal(text, "export", records="dta")


def test_a_bad_json_line_can_be_set_aside():
    result = load('{"id": 1}\n{"id": 2\n{"id": 3}\n', "in.jsonl", max_rejects=1)
    assert (result.rows, [(each.line, each.text) for each in result.rejects]) == ([["1"], ["3"]], [(2, '{"id": 2')])


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("in.json", '{"rows": [\n', '{"n": %s, "pad": "abcdefghijklmnopqrstuvwxyz"},\n', "{}]}"),
        ("in.jsonl", "\n", '{"n": %s, "pad": "abcdefghijklmnopqrstuvwxyz"}\n', ""),
        ("in.xml", "<rows>\n", "<row><n>%s</n><pad>abcdefghijklmnopqrstuvwxyz</pad></row>\n", "</rows>"),
        ("in.xml", "<rows>\n", "<row n='%s'/>\n", "</rows>"),
    ],
)
def test_a_bad_value_far_into_a_document_has_its_true_line(name, start, row, end):
    text = start + row % 1 * 70_000 + row % 0.5 + row % 1 + end
    assert "line 70002, column 'n'" in refusal(text, name, columns={"n": "integer"})


def test_xml_reads_no_external_entity(tmp_path):
    (tmp_path / "private").write_text("private words")
    text = f'<!DOCTYPE r [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]><r><row><v>&e;</v></row></r>'
    message = refusal(text, "in.xml")
    assert "external entities" in message
    assert "private words" not in message


def test_xml_entities_cannot_multiply():
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    assert "not valid XML" in refusal(f'<!DOCTYPE r [<!ENTITY e0 "x">{entities}]><r><row v="&e10;"/></r>', "in.xml")


def test_json_strings_are_numbers_only_when_declared():
    text = '[{"v": "1.10", "w": 1.1}, {"v": "1,234", "w": "1.10"}]'
    assert load(text, "in.json").rows == [["1.10", "1.1"], ["1,234", "1.10"]]
    assert load(text, "in.json", columns={"v": "decimal"}).rows[1][0] == "1234.00"


def test_keys_that_differ_in_case_are_one_column_unless_a_record_has_both():
    assert load('[{"P": {"x": 1}}, {"p": {"X": 2}}]', "in.json").table.to_pydict() == {"P.x": [1, 2]}
    assert load("<r><row><Tag>a</Tag></row><row><tag>b</tag></row></r>", "in.xml").rows == [["a"], ["b"]]
    both = load('[{"a": 1, "A": null}, {"a": null, "A": 2}]', "in.json")
    assert both.table.to_pydict() == {"a": [1, None], "A_2": [None, 2]}
