"""A loader's option means the same however it is given."""

import pytest
from airflow.sdk import DAG, Asset, TaskGroup, task

from podyard.operators import CsvLoader, EmailLoader, TableCheck

MERGE = {"path": "a.csv", "table": "sales", "mode": "merge", "key": ["id"], "encoding": "cp1251"}
LOAD = {"task_id": "load", "destination_conn_id": "warehouse"}
INTO = LOAD | {"table": "sales"}
SPELLINGS = pytest.mark.parametrize("spell", [dict, lambda options: {"options": options}], ids=["flat", "nested"])
PLACES = pytest.mark.parametrize("place", ["dag", "group", "default_args", "task"])


def plain(**arguments):
    return CsvLoader(**arguments)


def mapped(**arguments):
    return CsvLoader.partial(**arguments).expand(conn_id=[None]).unmap({"conn_id": None})


def split(**arguments):
    return CsvLoader.split(2, **arguments).get_child_by_label("share").unmap({})


def make(form, place, given):
    at = {place: given}
    with DAG("d", default_args=at.get("dag", {})), TaskGroup("group", default_args=at.get("group", {})):
        return form(**LOAD, default_args=at.get("default_args", {}), **at.get("task", {}))


@SPELLINGS
@PLACES
@pytest.mark.parametrize("form", [plain, mapped, split])
def test_an_option_reaches_the_load(form, place, spell):
    options = MERGE if form is not split else {"path": "*.csv", "table": "sales", "encoding": "cp1251"}
    assert make(form, place, spell(options)).options == options


@SPELLINGS
@PLACES
def test_a_merge_cannot_be_split(place, spell):
    with pytest.raises(ValueError, match="only mode=append"):
        make(split, place, spell(MERGE))


@SPELLINGS
@pytest.mark.parametrize("form", [plain, mapped])
def test_the_innermost_value_of_each_option_wins_and_none_cancels(form, spell):
    with DAG("d", default_args=MERGE), TaskGroup("group", default_args=spell({"table": "returns", "key": ["no"]})):
        load = form(**LOAD, **spell({"path": "b.csv", "encoding": None}))
    assert load.options == {"path": "b.csv", "table": "returns", "mode": "merge", "key": ["no"]}


def test_expanded_options_are_added_to_those_of_partial():
    with DAG("d"):
        loads = CsvLoader.partial(**LOAD, **MERGE).expand(options=[{"encoding": "utf-8"}])
    assert loads.unmap({"options": {"encoding": "utf-8"}}).options == MERGE | {"encoding": "utf-8"}


def test_an_upstream_result_in_partial_is_a_dependency():
    with DAG("d"):
        loads = CsvLoader.partial(encoding=task(lambda: "utf-8", task_id="find")(), **INTO).expand(path=["a.csv"])
    assert loads.upstream_task_ids == {"find"}


@pytest.mark.parametrize(("asset", "outlets"), [(True, [Asset("warehouse/sales")]), (False, [])])
def test_the_outlet_follows_default_args(asset, outlets):
    with DAG("d", default_args={"destination_conn_id": "warehouse", "table": "sales", "asset": asset}) as dag:
        CsvLoader(task_id="plain", path="a.csv")
        CsvLoader.partial(task_id="mapped").expand(path=["a.csv"])
        CsvLoader.split(2, task_id="split", path="*.csv")
    assert [dag.get_task(name).outlets for name in ("plain", "mapped", "split.total")] == [outlets] * 3


@pytest.mark.parametrize("form", [plain, mapped])
def test_defaults_for_sensors_and_for_other_sources_are_left_out(form):
    defaults = {"mode": "reschedule", "timeout": 3600, "headers": {"A": "b"}, "sender": "bank@example.com"}
    with DAG("d", default_args=defaults):
        local = form(path="a.csv", **INTO)
        web = form(path="https://example.com/a.csv", **INTO | {"task_id": "web"})
        mail = EmailLoader(conn_id="mail", **INTO | {"task_id": "mail"})
    added = [load.options.keys() - {"path", "table"} for load in (local, web, mail)]
    assert added == [set(), {"headers"}, {"sender"}]


def test_a_loader_without_a_path_is_refused():
    with pytest.raises(ValueError, match="path: "):
        CsvLoader(**INTO)


@SPELLINGS
@PLACES
def test_a_table_check_gets_its_checks_however_they_are_given(place, spell):
    def mapped_check(**arguments):
        return TableCheck.partial(**arguments).expand(conn_id=[None]).unmap({"conn_id": None})

    options = {"table": "sales", "checks": {"min_rows": 1}}
    assert [make(form, place, spell(options)).options for form in (TableCheck, mapped_check)] == [options] * 2


@SPELLINGS
def test_a_table_check_ignores_the_defaults_that_are_for_loads(spell):
    assert make(TableCheck, "dag", spell(MERGE)).options == {"table": "sales"}
