"""Keeps a DAG file that only uses an asset from erasing what the asset's producer has defined.

Airflow stores the `extra`, group and watchers of whichever file it parsed last, even of a bare `Asset("name")`.

Relies on two methods of `AssetModelOperation`, with which the dag-processor stores the assets of one file.
"""

from typing import Any

import attrs
from airflow.dag_processing.collection import AssetModelOperation
from airflow.models.asset import AssetModel
from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from podyard.compat.asset_teams import watcher_teams

_sync_assets = AssetModelOperation.sync_assets
_sync_watchers = AssetModelOperation.add_asset_trigger_references


def _keep_definitions(file: AssetModelOperation, *, session: Session) -> Any:
    outlets = {(asset.name, asset.uri) for references in file.outlet_references.values() for _, asset in references}
    assets = dict(file.assets)
    if only_used := [key for key, asset in assets.items() if key not in outlets and not asset.watchers]:
        has_producer = AssetModel.producing_tasks.any() | AssetModel.watchers.any()
        is_used = tuple_(AssetModel.name, AssetModel.uri).in_(only_used)
        for stored in session.scalars(select(AssetModel).where(is_used, has_producer)):
            key = stored.name, stored.uri
            assets[key] = attrs.evolve(assets[key], group=stored.group, extra=stored.extra)
    return _sync_assets(file._replace(assets=assets), session=session)


def _keep_watchers(file: AssetModelOperation, stored: Any, *, team_name: str | None, session: Session) -> None:
    assets = {
        key: asset
        for key, asset in file.assets.items()
        if asset.watchers or not stored[key].watchers or watcher_teams(stored[key].id, session) <= {team_name}
    }
    _sync_watchers(file._replace(assets=assets), stored, team_name=team_name, session=session)


def install() -> None:
    AssetModelOperation.sync_assets = _keep_definitions  # type: ignore[method-assign,assignment]
    AssetModelOperation.add_asset_trigger_references = _keep_watchers  # type: ignore[method-assign,assignment]
