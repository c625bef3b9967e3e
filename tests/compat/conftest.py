import uuid

import pytest
from airflow.models import import_all_models
from airflow.models.base import Base
from sqlalchemy import create_engine, func, insert


class Metadata:
    """Airflow's own tables in a real PostgreSQL."""

    def __init__(self, url):
        self.engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        import_all_models()
        Base.metadata.create_all(self.engine)

    def add_run(self, state):
        run = {"dag_id": "daily", "run_id": uuid.uuid4().hex}
        self._insert("dag_run", **run, run_type="manual", state=state, log_template_id=None, run_after=func.now())
        return run

    def add_task(self, **columns):
        task = self.add_run("running") | {"id": uuid.uuid4(), "task_id": "load", "map_index": -1}
        self._insert("task_instance", **task, pool="default_pool", **columns)
        return task

    def execute(self, statement):
        with self.engine.begin() as database:
            database.execute(statement)

    def _insert(self, table, **row):
        self.execute(insert(Base.metadata.tables[table]).values(row))


@pytest.fixture(scope="package")
def metadata(postgres):
    metadata = Metadata(postgres.database())
    yield metadata
    metadata.engine.dispose()
