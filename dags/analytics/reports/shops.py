"""One DAG for each shop, at an agreed time: data engineering has promised yesterday's orders by six."""

from functools import partial

from airflow.sdk import task

from podyard import PipelineContext, make_pipeline
from shared.warehouse import query

TOTAL = "SELECT sum(amount) FROM orders WHERE shop = %s AND (placed_at AT TIME ZONE 'Europe/Oslo')::date = %s"


def pipeline(shop: str, context: PipelineContext) -> None:
    # The pool keeps the team's queries to a few at once, however many shops there are.
    @task(pool="warehouse", queue="runner")
    def total(ds=None) -> float:
        [(amount,)] = query(TOTAL, shop, ds)
        if amount is None:
            raise LookupError(f"the orders of {ds} are late")
        return float(amount)

    total()


for shop in ("bergen", "oslo"):
    make_pipeline(partial(pipeline, shop), schedule="0 6 * * *", name=f"shop_{shop}", doc_md=__doc__)
