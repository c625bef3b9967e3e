"""Which files Airflow parses: the value of its `[core] might_contain_dag_callable`.

Airflow's own test skips, in silence, any file that lacks certain words. Parsing every file instead would report each
helper module with a relative import as broken, because Airflow loads a file outside its package.
"""

import re
import zipfile
from pathlib import Path

_RELATIVE_IMPORT = re.compile(rb"^from\s+\.", re.MULTILINE)
_BUILDS_DAG = re.compile(rb"^(@dag\b|(with |\w+ *= *)?(make_pipeline|DAG)\()", re.MULTILINE)


def might_define_dag(file_path: str, zip_file: zipfile.ZipFile | None = None) -> bool:
    """True but for a helper with a relative import. `podyard check` makes sure that no such file defines a DAG."""
    if zip_file is None and zipfile.is_zipfile(file_path):
        # Workbooks and jars are zip archives too.
        return file_path.lower().endswith(".zip")
    source = zip_file.read(file_path) if zip_file else Path(file_path).read_bytes()
    return not _RELATIVE_IMPORT.search(source) or plainly_builds_dag(source)


def plainly_builds_dag(source: bytes) -> bool:
    return bool(_BUILDS_DAG.search(source))
