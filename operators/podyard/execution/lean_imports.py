"""Airflow's imports for one task, without what only its servers, or a rare call, need.

While Airflow starts, some modules are stand-ins. None stays in `sys.modules`, so a task imports the real ones.
"""

import os
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from importlib import import_module, reload
from types import ModuleType, SimpleNamespace
from typing import Any

import yaml

# A task has no database. Airflow imports these names as it starts, and would only ever call them.
_FOR_THE_DATABASE = {
    "sqlalchemy": ["and_", "create_engine", "delete", "exists", "or_", "select", "update"],
    "sqlalchemy.engine": ["make_url"],
    "sqlalchemy.ext.asyncio": ["AsyncEngine", "AsyncSession", "async_sessionmaker", "create_async_engine"],
    "sqlalchemy.orm": ["scoped_session", "sessionmaker"],
    "sqlalchemy.pool": ["NullPool"],
    "airflow.models": ["Connection"],
    "airflow.models.dagbundle": ["DagBundleModel"],
    "airflow.models.team": ["Team"],
    "airflow.serialization.serialized_objects": ["LazyDeserializedDAG"],
    "airflow.utils.orm_event_handlers": ["setup_event_handlers"],
}
# The scheduler has checked the same providers' descriptions.
_ACCEPTS_ALL = SimpleNamespace(validator_for=lambda _: lambda _: SimpleNamespace(validate=lambda _: None))
_stand_ins: dict[str, ModuleType] = {}


def import_airflow() -> None:
    with ExitStack() as undo:
        undo.callback(_withdraw)
        for module, names in _FOR_THE_DATABASE.items():
            _stand_in(module, {name: _Later(name, (), {"__module__": module}) for name in names})
        _stand_in("jsonschema", {"validators": _ACCEPTS_ALL})
        # It takes the decorators off a function for a virtualenv task.
        _stand_in("libcst", {"CSTTransformer": object}, importer="airflow.sdk.definitions._internal.decorators")
        # structlog and httpx would colour a terminal with it.
        undo.enter_context(_set(sys.modules, "rich", None))
        undo.enter_context(_set(vars(yaml), "SafeLoader", yaml.CSafeLoader))
        # Airflow then makes no database engine, and leaves the masking of its own options to the last line here.
        undo.enter_context(_set(os.environ, "PYTHON_OPERATORS_VIRTUAL_ENV_MODE", "1"))

        # The task's process is a fork of this one, and would import these with its collector on.
        import airflow.dag_processing.dagbag
        import airflow.sdk.execution_time.supervisor
        import airflow.sdk.execution_time.task_runner

        airflow.configuration.conf.mask_secrets()


class _Later(type):
    """A class or function that is imported when it is used."""

    def __call__(cls, *args: object, **kwargs: object) -> Any:
        return _real(cls.__module__, cls.__name__)(*args, **kwargs)

    def __getattr__(cls, attribute: str) -> Any:
        return getattr(_real(cls.__module__, cls.__name__), attribute)


def _stand_in(name: str, enough: dict[str, object], importer: str | None = None) -> None:
    """A use of any other attribute loads the module in earnest, and `importer` again."""

    def in_earnest(attribute: str) -> object:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        found = _real(name, attribute)
        if importer and importer in sys.modules:
            reload(sys.modules[importer])
        return found

    if name not in sys.modules:
        sys.modules[name] = _stand_ins[name] = ModuleType(name)
        vars(sys.modules[name]).update(enough, __getattr__=in_earnest)


def _real(module: str, name: str) -> Any:
    _withdraw()
    return getattr(import_module(module), name)


def _withdraw() -> None:
    while _stand_ins:
        del sys.modules[_stand_ins.popitem()[0]]


@contextmanager
def _set(place: MutableMapping[str, Any], key: str, value: object) -> Iterator[None]:
    before = {key: place[key]} if key in place else {}
    place[key] = value
    yield
    del place[key]
    place.update(before)
