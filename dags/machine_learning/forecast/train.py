"""Starts whenever data engineering has new orders, fits a forecast, and hands it to analytics by a trigger."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import task, task_group

from podyard import PipelineContext, make_pipeline, vars_from
from shared.assets import ORDERS
from shared.warehouse import query


def pipeline(context: PipelineContext) -> None:
    @task(queue="runner")
    def read_amounts(data_interval_start=None, data_interval_end=None) -> list[float]:
        sql = "SELECT amount FROM orders WHERE placed_at >= %s AND placed_at < %s"
        return [float(amount) for (amount,) in query(sql, data_interval_start, data_interval_end)]

    @task.branch(queue="runner")
    def choose(amounts: list[float]) -> str:
        fewest_orders = vars_from(10)
        return "model.fit" if len(amounts) >= fewest_orders else "model.too_few"

    # List what the model needs in `requirements`; the team's pods must then reach a package index.
    @task.virtualenv(requirements=[], system_site_packages=False, expect_airflow=False)
    def fit(amounts: list[float]) -> float:
        from statistics import mean

        return mean(amounts)

    @task_group
    def model(amounts):
        forecast = fit(amounts)
        choose(amounts) >> [forecast, EmptyOperator(task_id="too_few")]
        return forecast

    # XCom carries values within a team. Across teams, a small value travels in the trigger's conf.
    TriggerDagRunOperator(
        task_id="publish",
        trigger_dag_id="analytics__forecasts__publish",
        logical_date=None,
        conf={"day": "{{ ds }}", "amount": model(read_amounts())},
    )


make_pipeline(pipeline, schedule=[ORDERS], assets_from=["data_engineering"], doc_md=__doc__)
