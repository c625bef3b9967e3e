"""Stores a forecast. It has no schedule: machine learning triggers it, with the values in the run's conf."""

from airflow.sdk import task

from podyard import PipelineContext, make_pipeline, vars_from

STORE = "INSERT INTO forecasts VALUES (%s, %s) ON CONFLICT (day) DO UPDATE SET amount = excluded.amount"


def pipeline(context: PipelineContext) -> None:
    @task
    def store(ds=None) -> str:
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        day, amount = vars_from(ds, 0)
        warehouse = PostgresHook("warehouse")
        warehouse.run("CREATE TABLE IF NOT EXISTS forecasts (day date PRIMARY KEY, amount numeric NOT NULL)")
        warehouse.run(STORE, parameters=(day, amount))
        return day

    store()


make_pipeline(
    pipeline, default_args={"queue": "runner"}, triggered_by=["machine_learning"], max_active_runs=1, doc_md=__doc__
)
