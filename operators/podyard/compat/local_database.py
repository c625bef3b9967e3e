"""The temporary SQLite database of `podyard run`.

Relies on the steps of `initdb`, on `DagBundlesManager` and `sync_bag_to_db`, and on XComs being in `XComModelV2`.
`DAG.test()` is public, but it needs the DAG in the database and would otherwise parse every file of every bundle.
`airflow db migrate` would cost a second import of Airflow, and `initdb` would import FAB for tables that are not used.
"""

import atexit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow import settings
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db
from airflow.models import import_all_models
from airflow.models.base import Base
from airflow.models.xcom import XComModelV2
from airflow.sdk import DAG
from airflow.utils.db import add_default_pool_if_not_exists, synchronize_log_template
from airflow.utils.session import create_session
from sqlalchemy import select

from podyard.compat.try_history import Try, current_tries


def create_with_dag(root: Path, file: Path, dag_id: str, adjust: Callable[[DAG], None]) -> DAG:
    """Parses the file, calls `adjust` on the DAG, and stores the result in a new database."""
    bag = BundleDagBag(dag_folder=file, bundle_path=root)
    dag = bag.dags[dag_id]
    assert isinstance(dag, DAG)
    adjust(dag)
    import_all_models()
    Base.metadata.create_all(settings.get_engine())
    add_default_pool_if_not_exists()
    synchronize_log_template()
    # At exit, Airflow would close the asynchronous connections outside their event loop, and log a traceback.
    atexit.unregister(settings.dispose_orm)
    DagBundlesManager().sync_bundles_to_db()
    sync_bag_to_db(bag, "dags-folder", None)
    return dag


def tries_and_results() -> list[tuple[Try, Any]]:
    """Returns the last try of each task with its return value."""
    with create_session() as session:
        xcoms = session.scalars(select(XComModelV2).where(XComModelV2.key == "return_value"))
        results = {xcom.task_instance_id: xcom.value for xcom in xcoms}
        return [(each, results.get(each.id)) for each in current_tries(session)]
