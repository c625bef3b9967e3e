"""Writes a day's orders, and says so in three ways: an asset event, a flag in storage, and its own task state."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

from podyard import PipelineContext, make_pipeline
from shared.assets import ORDERS
from shared.flags import raise_flag


def pipeline(context: PipelineContext) -> None:
    load = SQLExecuteQueryOperator(task_id="load", conn_id="warehouse", sql="load.sql", outlets=[ORDERS])
    load >> raise_flag("orders")


make_pipeline(
    pipeline,
    schedule="@daily",
    # `queue` sends these light tasks to the team's warm runner; `table` is for the SQL.
    default_args={"queue": "runner", "table": "orders"},
    watched_by=["analytics"],
    max_active_runs=1,
    doc_md=__doc__,
)
