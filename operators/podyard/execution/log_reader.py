"""Reads a task's log from the hub, for the API server."""

from collections.abc import Iterator
from typing import Any

import httpx
from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.utils.session import create_session
from sqlalchemy import select

from podyard.compat.task_log_handler import LogUnavailableError, SingleSourceTaskHandler
from podyard.hub import client


class HubTaskHandler(SingleSourceTaskHandler):
    missing_log_message = "The hub holds no log for this try. If the task ran, the hub was unavailable or full then."

    def read_lines(self, ti: Any, log_path: str, *, ended: bool) -> Iterator[bytes]:
        try:
            with (
                client.connect() as hub,
                hub.stream("GET", f"/logs/{_team(ti)}", params={"path": log_path, "ended": ended}) as reply,
            ):
                # `iter_lines` would also split at U+2028 and the like, which a JSON line may hold.
                rest = b""
                for chunk in reply.raise_for_status().iter_bytes():
                    *whole, rest = (rest + chunk).split(b"\n")
                    yield from whole
        except httpx.HTTPError as error:
            raise LogUnavailableError(f"The log cannot be read from the hub now: {error!r}") from None


def _team(ti: Any) -> str:
    """A DAG that moved to another team leaves its earlier logs with the team that wrote them."""
    # `ti.dag_version` cannot be used, because a streamed reply is read after the request's session has closed.
    with create_session(scoped=False) as session:
        bundle = session.scalar(select(DagVersion.bundle_name).where(DagVersion.id == ti.dag_version_id))
        return str(bundle or DagModel.get_team_name(ti.dag_id, session=session))
