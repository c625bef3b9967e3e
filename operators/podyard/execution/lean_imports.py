"""Airflow's imports for one task, without the large modules that it loads for the sake of a rare call."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, reload
from types import ModuleType


def import_airflow() -> None:
    with (
        # It takes the decorators off a function for a virtualenv task.
        _put_off("libcst", "airflow.sdk.definitions._internal.decorators", CSTTransformer=object),
        # Most of the ORM's models come with it, for a function that needs the database.
        _put_off("airflow.serialization.serialized_objects", "airflow.dag_processing.dagbag", LazyDeserializedDAG=None),
        # structlog and httpx would colour a terminal with it.
        _hidden("rich"),
    ):
        # The task's process is a fork of this one, and would import the last two with its collector on.
        import airflow.sdk.execution_time.execute_workload  # isort: skip
        import airflow.dag_processing.dagbag
        import airflow.executors.base_executor  # noqa: F401


@contextmanager
def _put_off(name: str, importer: str, **enough: object) -> Iterator[None]:
    """`importer` gets a stand-in with these attributes. Its first use of another loads both modules in earnest."""

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def in_earnest(attribute: str) -> object:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        withdraw()
        module = import_module(name)
        if importer in sys.modules:
            reload(sys.modules[importer])
        return getattr(module, attribute)

    stand_in = ModuleType(name)
    vars(stand_in).update(enough, __getattr__=in_earnest)
    sys.modules.setdefault(name, stand_in)
    yield
    withdraw()


@contextmanager
def _hidden(name: str) -> Iterator[None]:
    sys.modules[name] = None  # type: ignore[assignment]
    yield
    del sys.modules[name]
