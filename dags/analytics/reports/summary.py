"""Waits for data engineering's task of the same day, then mails a summary."""

from airflow.providers.smtp.operators.smtp import EmailOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import task

from podyard import PipelineContext, make_pipeline
from shared.warehouse import query

TOTALS = "SELECT shop, sum(amount)::text FROM orders WHERE placed_at >= %s AND placed_at < %s GROUP BY 1 ORDER BY 1"


def pipeline(context: PipelineContext) -> None:
    # The sensor looks for the run with its own logical date, so both DAGs need the same schedule and time zone.
    orders = ExternalTaskSensor(
        task_id="wait_for_orders",
        external_dag_id="data_engineering__orders__daily",
        external_task_id="load",
        failed_states=["failed"],
        poke_interval=15,
        timeout=6 * 3600,
    )

    @task(pool="warehouse")
    def totals(data_interval_start=None, data_interval_end=None) -> list[list[str]]:
        return [list(row) for row in query(TOTALS, data_interval_start, data_interval_end)]

    mail = EmailOperator(
        task_id="mail", to="sales@company.example", subject="Orders of {{ ds }}", html_content="summary.html"
    )
    orders >> totals() >> mail


make_pipeline(pipeline, schedule="@daily", default_args={"queue": "runner"}, doc_md=__doc__)
