"""Filters the routes of the REST API on which Airflow would show a member the rows of other teams."""

import re
from functools import partial

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from podyard.api_server.teams.roles import is_admin, teams_of
from podyard.api_server.teams.rules import Call, Rule, RuleMiddleware, content_of
from podyard.compat import row_filters
from podyard.compat.api_auth import user_of

# A filter also holds for the auth manager's own queries, so each route gets only the one that it needs.
_ROW_FILTERS = {
    "/api/v2/assets": row_filters.asset_references,
    "/ui/assets": row_filters.asset_references,
    "/api/v2/assets/events": row_filters.asset_events,
    "/ui/assets/{id}/partitions": row_filters.asset_events,
    "/api/v2/eventLogs": row_filters.audit_log,
    "/api/v2/eventLogs/{id}": row_filters.audit_log,
    "/api/v2/jobs": row_filters.jobs,
    "/api/v2/pools": row_filters.task_instances,
    "/api/v2/pools/{name:path}": row_filters.task_instances,
}


async def _filter_rows(row_filter: row_filters.RowFilter, call: Call) -> Response:
    user = await user_of(call)
    if is_admin(user):
        return await call.forward()
    with row_filters.applied(row_filter, teams_of(user)):
        return await call.forward()


async def _get_graph(call: Call) -> Response:
    """Shows an asset alone if none of the caller's DAGs uses it. Airflow gives 404 then, and the page stays blank."""
    response = await _filter_rows(row_filters.asset_events, call)
    node = re.fullmatch("asset:([0-9]{1,9})", call.query_params.get("node_id", ""))
    if response.status_code != 404 or not node:
        return response
    asset = await call.forward(path=call.scope["path"].removesuffix("/ui/dependencies") + f"/api/v2/assets/{node[1]}")
    if asset.status_code != 200:
        return response
    return JSONResponse({"nodes": [{"id": node[0], "label": content_of(asset)["name"], "type": "asset"}], "edges": []})


def middleware(app: ASGIApp) -> RuleMiddleware:
    rules: dict[str, Rule] = {f"GET {path}": partial(_filter_rows, each) for path, each in _ROW_FILTERS.items()}
    return RuleMiddleware(app, "", rules | {"GET /ui/dependencies": _get_graph}, otherwise=None)
