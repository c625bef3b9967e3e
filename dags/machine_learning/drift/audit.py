"""Waits for the day's flag in storage, then counts the orders. One task runs only if another has failed."""

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowFailException

from podyard import PipelineContext, make_pipeline, vars_from
from shared.flags import wait_for_flag
from shared.warehouse import query


def pipeline(context: PipelineContext) -> None:
    @task
    def count_orders(data_interval_start=None, data_interval_end=None) -> int:
        fewest_orders = vars_from(10)
        sql = "SELECT count(*) FROM orders WHERE placed_at >= %s AND placed_at < %s"
        [(count,)] = query(sql, data_interval_start, data_interval_end)
        if count < fewest_orders:
            raise AirflowFailException(f"only {count} orders")
        return count

    # A run's state is that of its last tasks, so this one must fail too, or the run would look green.
    @task(trigger_rule="one_failed")
    def distrust_model(ds=None) -> None:
        raise AirflowFailException(f"do not trust the forecast from {ds}")

    flag, count = wait_for_flag("orders"), count_orders()
    flag >> count
    [flag, count] >> distrust_model()


make_pipeline(pipeline, schedule="@daily", default_args={"queue": "runner"}, doc_md=__doc__)
