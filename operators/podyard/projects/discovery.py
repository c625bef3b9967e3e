"""Decides which files Airflow parses. The chart gives this module's values to two of Airflow's options.

Airflow's default `[core] might_contain_dag_callable` silently skips any Python file that lacks certain words. Parsing
every file instead would report each helper module with a relative import as broken, because Airflow loads a file
outside its package.
"""

import re
from pathlib import Path

YAML_SUFFIXES = (".yaml", ".yml")
DAG_IMPORTERS = ["airflow.sdk.importers.yaml_importer.YamlDagImporter"]
"""The value of `[dag_processor] dag_importer_configs`, which adds to Airflow's importers for Python and zip files."""

_RELATIVE_IMPORT = re.compile(rb"^from\s+\.", re.MULTILINE)
_BUILDS_DAG = re.compile(rb"^(@dag\b|(with |\w+ *= *)?(make_pipeline|DAG)\()", re.MULTILINE)
_DAG_SCHEMA = b"https://airflow.apache.org/schemas/dag/"


def might_define_dag(file_path: str, zip_file: None = None) -> bool:
    """False only for a helper with a relative import. `podyard check` makes sure that no such file defines a DAG.

    Airflow passes a member of a zip archive as a temporary file, so `zip_file` is always None.
    """
    return not _RELATIVE_IMPORT.search(Path(file_path).read_bytes()) or plainly_defines_dag(Path(file_path))


def plainly_defines_dag(file: Path) -> bool:
    if file.suffix.lower() in YAML_SUFFIXES:
        return _DAG_SCHEMA in file.read_bytes()
    return file.suffix == ".py" and bool(_BUILDS_DAG.search(file.read_bytes()))
