"""An error text or an error document that an exporter left in place of its data."""

import pytest

ERROR = "ERROR: export timed out\n"
GOOD = "id,status,amount\n1,paid,5\n2,open,6\n"


@pytest.mark.parametrize("options", [{"mode": "replace"}, {"on_change": "replace"}, {"on_change": "append"}])
@pytest.mark.parametrize("text", [ERROR, "Error: timed out, try again\nat line 1,column 2\n"])
@pytest.mark.parametrize("others", [{}, {"b": "id,status,amount\n3,paid,7\n"}])
def test_an_error_text_changes_nothing(target, options, text, others):
    target.put(a=GOOD, **others)
    target.load()
    target.put(a=text)
    target.refuses(r"a\.csv.*shares no column.*allow_unrelated=true", **options)


def test_an_error_text_among_the_files_of_a_merge_changes_nothing(in_postgres):
    in_postgres.put(a=GOOD, b=ERROR)
    in_postgres.refuses(r"b\.csv.*shares no column with .*a\.csv", mode="merge", key="id")


@pytest.mark.parametrize("mode", ["append", "replace"])
@pytest.mark.parametrize("text", ['{"status": "error", "message": "timed out"}', '{"id": 77, "error": {"code": 5}}'])
def test_an_error_document_that_shares_a_name_by_chance_changes_nothing(target, mode, text):
    target.put(a=GOOD)
    target.load()
    (target.inbox / "a.json").write_text(text)
    target.refuses("looks like an error document.*allow_unrelated", "a.json", mode=mode)


@pytest.mark.parametrize("options", [{"mode": "replace"}, {"on_change": "replace"}])
def test_an_empty_file_among_others_does_not_take_the_place_of_its_rows(target, options):
    target.put(a=GOOD, b="id\n3\n4\n")
    target.load()
    target.put(a="", b="id\n5\n6\n")
    target.refuses(r"a\.csv has no columns.*2 rows.*allow_unrelated", **options)


def test_other_columns_replace_the_destination_when_allowed(target):
    target.put(a=GOOD)
    target.load()
    target.put(a="city\nOslo\n")
    target.load(mode="replace", allow_unrelated=True)
    assert target.column("city") == ["Oslo"]


@pytest.mark.parametrize("text", ["ID,city\n7,Oslo\n", "id\n7\n", "id,code\n7,x\n", "id,amount,success\n7,1,false\n"])
def test_one_shared_column_is_enough(target, text):
    target.put(a=GOOD)
    target.load()
    target.put(a=text)
    target.load(mode="replace")
    assert target.column("id") == [7]


def test_real_rows_may_follow_a_first_load_that_had_none(target):
    target.put(a="pending\n")
    target.load()
    target.put(a=GOOD)
    target.load(mode="replace")
    assert target.column("id") == [1, 2]
