from tests.compat.conftest import _airflow_tables, make_workload, metadata

__all__ = ["_airflow_tables", "make_workload", "metadata"]
