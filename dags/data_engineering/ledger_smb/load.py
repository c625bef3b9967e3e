"""Every export on a Windows share, each loaded once. A corrected export replaces its own rows."""

from podyard import PipelineContext, make_pipeline
from podyard.operators import SmbLoader


def pipeline(context: PipelineContext) -> None:
    SmbLoader(
        task_id="load",
        conn_id="fileshare",
        path="**/*.csv",
        on_change="replace",
        table="ledger",
        destination_conn_id="warehouse",
    )


make_pipeline(pipeline)
