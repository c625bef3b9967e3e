"""A Python task in a pod of its own, then a CSV from this folder into PostgreSQL, if it passes its checks.

A second run finds the file already loaded, and says so.
"""

import socket

from airflow.sdk import task

from podyard import PipelineContext, make_pipeline
from podyard.operators import CsvLoader


def pipeline(context: PipelineContext) -> None:
    @task
    def greet() -> str:
        print(f"Hello from {context.team}'s pod {socket.gethostname()}")
        return socket.gethostname()

    greet() >> CsvLoader(
        task_id="load",
        path="data/sales.csv",
        table="sales",
        destination_conn_id="warehouse",
        checks={"not_null": ["order_id", "amount"], "unique": "order_id", "min_rows": 1},
    )


make_pipeline(pipeline)
