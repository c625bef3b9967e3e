from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from airflow.dag_processing.manager import DagFileInfo, DagFileStat

from podyard.delivery.parsing import ParsingManager


def test_a_callback_does_not_make_its_file_due_for_parsing(tmp_path):
    parsed, new = (DagFileInfo(Path(name), "sales", tmp_path) for name in ("parsed.py", "new.py"))
    for file in (parsed, new):
        file.absolute_path.touch()
    manager = ParsingManager(max_runs=-1)
    manager._file_stats[parsed] = DagFileStat(last_finish_time=datetime.now(UTC), run_count=1)
    manager._file_stats[replace(parsed, bundle_version="abc")] = DagFileStat(run_count=1)
    manager.prepare_file_queue({"sales": {parsed, new}})
    assert list(manager._file_queue) == [new]
