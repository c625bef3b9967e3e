"""Tasks that run in a pod of their own: any image, or a load.

Names load on first use, so that `diagnosis` and `orphans` can be imported without Airflow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from podyard.operators.loaders import CsvLoader, EmailLoader, RestLoader, SmbLoader
    from podyard.operators.options import LookBack, Var
    from podyard.operators.pod import PodOperator
    from podyard.operators.secret_injection import FromConnection, FromSecret
    from podyard.operators.table_check import TableCheck

__all__ = [
    "CsvLoader",
    "EmailLoader",
    "FromConnection",
    "FromSecret",
    "LookBack",
    "PodOperator",
    "RestLoader",
    "SmbLoader",
    "TableCheck",
    "Var",
]

_HOMES = {
    "FromConnection": "secret_injection",
    "FromSecret": "secret_injection",
    "LookBack": "options",
    "PodOperator": "pod",
    "TableCheck": "table_check",
    "Var": "options",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'loaders')}"), name)
