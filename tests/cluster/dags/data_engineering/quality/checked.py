"""One run for tests/cluster/test_quality.py, whose conf names the tables."""

from podyard import make_pipeline
from podyard.operators import CsvLoader, TableCheck, Var


def pipeline(context):
    warehouse = {"destination_conn_id": "warehouse"}
    CsvLoader(task_id="stopped", path="twice.csv", table=Var("stopped"), checks={"unique": "id"}, **warehouse)
    checks = {"not_null": "c1", "max_age": {"at": "1h"}}
    TableCheck(task_id="wide", table=Var("wide"), checks=checks, get_logs=False, **warehouse)


make_pipeline(pipeline, default_args={"retries": 1})
