"""Changes what the process that parses one file reports as the file's import error.

Relies on `_parse_file`, which the dag-processor runs in a fork, on `DagBag._add_to_bag` and `DAG.validate`, and on the
Python importer's handler for SIGSEGV. Airflow's listeners are told of an import error, but cannot change it.
"""

import signal
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from airflow.dag_processing import processor
from airflow.dag_processing.dagbag import BundleDagBag
from airflow.sdk import DAG
from airflow.sdk.execution_time.context import set_current_team_name
from airflow.sdk.importers import python_importer

MAX_ERROR_LENGTH = 20_000

_parse_stock_file = processor._parse_file
_validate_stock_dag: Callable[[DAG], None] = DAG.validate


class _Bag(BundleDagBag):
    def _add_to_bag(self, dag: Any) -> None:
        # Airflow would keep whichever of the two comes last in a set.
        if (first := self.dags.get(dag.dag_id, dag)) is not dag and first.fileloc == dag.fileloc:
            raise ValueError(f"This file defines the DAG {dag.dag_id} twice. Give each DAG its own id.")
        super()._add_to_bag(dag)


def _validate(dag: DAG) -> None:
    try:
        _validate_stock_dag(dag)
    except Exception as error:
        error.args = (f"The DAG {dag.dag_id} is not valid: {error}",)
        raise


def name_invalid_dags() -> None:
    """Airflow validates a DAG after its file has run, and reports a bad cron with no traceback and no DAG id."""
    DAG.validate = _validate  # type: ignore[method-assign]


def _storable(text: str) -> str:
    """PostgreSQL takes no NUL, and UTF-8 no lone surrogate."""
    text = text if len(text) <= MAX_ERROR_LENGTH else f"{text[:MAX_ERROR_LENGTH]}… ({len(text)} characters in all)"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def install(rewrite_error: Callable[[str, Path, str], str]) -> None:
    """`rewrite_error` gets Airflow's text, the bundle's folder and the file's path in that folder."""

    def parse_file(request: processor.DagFileParseRequest, log: Any) -> processor.DagFileParsingResult | None:
        # With `[secrets] use_cache`, all parses share one cache, in which only this name keeps the teams apart.
        set_current_team_name(request.bundle_name)
        result = _parse_stock_file(request, log)
        if result and (errors := result.import_errors):
            for file, text in errors.items():
                errors[file] = _storable(rewrite_error(text, request.bundle_path, file))
        return result

    name_invalid_dags()
    processor._parse_file = parse_file  # type: ignore[assignment]
    processor.BundleDagBag = _Bag  # type: ignore[attr-defined]
    # The handler returns to the faulting instruction, so a crashed parse would spin until it times out.
    python_importer.signal = SimpleNamespace(SIGSEGV=signal.SIGSEGV, signal=lambda *_: None)  # type: ignore[attr-defined, assignment]
