"""Exchange rates from a paged API. The last week's are fetched and merged, since a rate may be corrected."""

from podyard import PipelineContext, make_pipeline
from podyard.operators import LookBack, RestLoader, Var


def pipeline(context: PipelineContext) -> None:
    RestLoader(
        task_id="load",
        conn_id="rates_api",
        endpoint="rates",
        query={"from": LookBack(Var("date_from", "7d"), "%Y-%m-%d")},
        paging={"kind": "page", "size": Var("count_on_page", 50)},
        mode="merge",
        key=["currency", "day"],
        table="rates",
        destination_conn_id="warehouse",
    )


make_pipeline(pipeline)
