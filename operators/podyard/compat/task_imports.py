"""Imports Airflow for one task, without the modules that only its servers or a rare call need.

Relies on the names that Airflow imports from those modules as it starts, on its not using them in a task, and on the
variable that makes it skip the database engine. Airflow has no entry point that loads only the Task SDK: a task parses
its file with the core's `DagBag`, which imports SQLAlchemy and every model.

While Airflow starts, placeholders take the place of those modules. None stays in `sys.modules`, so a task's own
imports get the real ones. Airflow's core and its Task SDK each parse the same files as they start, so the parsers of
those files remember their results for that time.
"""

import email
import os
import pickle
import sys
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module, reload
from types import ModuleType, SimpleNamespace
from typing import Any, cast

import yaml

DEFERRED_NAMES = {
    "sqlalchemy": ["and_", "create_engine", "delete", "exists", "or_", "select", "update"],
    "sqlalchemy.engine": ["make_url"],
    "sqlalchemy.exc": ["ArgumentError", "NoSuchModuleError"],
    "sqlalchemy.ext.asyncio": ["AsyncEngine", "AsyncSession", "async_sessionmaker", "create_async_engine"],
    "sqlalchemy.orm": ["scoped_session", "sessionmaker"],
    "sqlalchemy.pool": ["NullPool"],
    "airflow.models": ["Connection"],
    "airflow.models.dagbundle": ["DagBundleModel"],
    "airflow.models.team": ["Team"],
    "airflow.serialization.definitions.dag": ["SerializedDAG"],
    "airflow.serialization.serialized_objects": ["DagSerialization", "LazyDeserializedDAG"],
    "airflow.utils.orm_event_handlers": ["setup_event_handlers"],
    "airflow.sdk.io.path": ["ObjectStoragePath"],
    "pathspec.patterns.gitignore.spec": ["GitIgnoreSpecPattern"],
    "tabulate": ["tabulate"],
}
"""Airflow imports these names as it starts. It uses most of them only with a database, and the others seldom."""

POOL_NAMING = {"DEFAULT_POOL_NAME": "default_pool", "get_default_team_pool_name": "default_pool_{}".format}
"""The part of the `Pool` model that `DagBag` uses for every DAG."""

# The scheduler has already validated the same providers' descriptions.
_ACCEPT_ALL = SimpleNamespace(validator_for=lambda _: lambda _: SimpleNamespace(validate=lambda _: None))
_placeholders: dict[str, ModuleType] = {}


def import_airflow() -> None:
    # `RootModel` is defined now, so that it does not pass `defer_build` on to a task's own models.
    from pydantic import BaseModel, RootModel  # noqa: F401

    with ExitStack() as undo:
        undo.callback(_remove_placeholders)
        for module, names in DEFERRED_NAMES.items():
            _add_placeholder(module, {name: _Deferred(name, (), {"__module__": module}) for name in names})
        pool = _Deferred("Pool", (), {"__module__": "airflow.models.pool", **POOL_NAMING})
        _add_placeholder("airflow.models.pool", {"Pool": pool})
        _add_placeholder("jsonschema", {"validators": _ACCEPT_ALL})
        # Airflow uses libcst to take the decorators off the function of a virtualenv task.
        _add_placeholder("libcst", {"CSTTransformer": object}, importer="airflow.sdk.definitions._internal.decorators")
        # structlog and httpx import these only to colour a terminal.
        for module in ("colorama", "pygments", "rich"):
            undo.enter_context(_replaced(sys.modules, module, None))
        undo.enter_context(_replaced(vars(yaml), "SafeLoader", yaml.CSafeLoader))
        undo.enter_context(_replaced(vars(yaml), "load", _caching(yaml.load)))
        # A package's metadata has the format of an email. Airflow reads that of each provider nine times.
        undo.enter_context(_replaced(vars(email), "message_from_string", cache(email.message_from_string)))
        # A task uses few of the API's models. With this option pydantic builds each at its first use.
        undo.enter_context(_replaced(cast("dict[str, Any]", BaseModel.model_config), "defer_build", True))
        # With this variable Airflow creates no database engine. It also skips `mask_secrets`, which is called below.
        undo.enter_context(_replaced(os.environ, "PYTHON_OPERATORS_VIRTUAL_ENV_MODE", "1"))

        # The task's process is a fork of this one, and would import these with the garbage collector on.
        import airflow.dag_processing.dagbag
        import airflow.sdk.execution_time.supervisor
        import airflow.sdk.execution_time.task_runner

        airflow.configuration.conf.mask_secrets()
    # `airflow.sdk` keeps each name that it has loaded, and a DAG must get the real class.
    vars(airflow.sdk).pop("ObjectStoragePath", None)


def _caching(load: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Each caller gets a copy of the document, which it may change."""
    pickled = cache(lambda text, loader: pickle.dumps(load(text, loader)))
    return lambda stream, Loader: pickle.loads(pickled(stream.read() if hasattr(stream, "read") else stream, Loader))


class _Deferred(type):
    """A class or function that is imported when it is first used."""

    def __call__(cls, *args: object, **kwargs: object) -> Any:
        return _real(cls.__module__, cls.__name__)(*args, **kwargs)

    def __getattr__(cls, attribute: str) -> Any:
        return getattr(_real(cls.__module__, cls.__name__), attribute)

    def __instancecheck__(cls, instance: object) -> bool:
        """A class has no instances before its module is imported."""
        real = getattr(sys.modules.get(cls.__module__), cls.__name__, cls)
        return real is not cls and isinstance(instance, real)


def _add_placeholder(name: str, attributes: dict[str, object], importer: str | None = None) -> None:
    """The use of any other attribute imports the real module, and reloads `importer`."""

    def from_real_module(attribute: str) -> object:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        found = _real(name, attribute)
        if importer and importer in sys.modules:
            reload(sys.modules[importer])
        return found

    if name not in sys.modules:
        sys.modules[name] = _placeholders[name] = ModuleType(name)
        vars(sys.modules[name]).update(attributes, __getattr__=from_real_module)


def _real(module: str, name: str) -> Any:
    _remove_placeholders()
    return getattr(import_module(module), name)


def _remove_placeholders() -> None:
    while _placeholders:
        del sys.modules[_placeholders.popitem()[0]]


@contextmanager
def _replaced(mapping: MutableMapping[str, Any], key: str, value: object) -> Iterator[None]:
    before = {key: mapping[key]} if key in mapping else {}
    mapping[key] = value
    yield
    del mapping[key]
    mapping.update(before)
