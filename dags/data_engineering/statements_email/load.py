"""Statements that come by mail. Trigger it with `{"since": "1y"}` or `{"since": "2026-01-01"}` to look further back."""

from podyard import PipelineContext, make_pipeline
from podyard.operators import EmailLoader, Var


def pipeline(context: PipelineContext) -> None:
    EmailLoader(
        task_id="load",
        conn_id="mailbox",
        subject="Statement",
        attachment="*.csv",
        since=Var("since", "30d"),
        if_no_input="skip",
        table="statements",
        destination_conn_id="warehouse",
    )


make_pipeline(pipeline)
