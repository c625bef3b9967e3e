from airflow.dag_processing.manager import DagFileInfo, DagFileProcessorManager


class ParsingManager(DagFileProcessorManager):
    """Airflow 3.3.2 takes the record of a callback, which has no time, for that of its file's last parse.

    So from a DAG's first callback on, it would parse that file again without a pause.
    """

    def prepare_file_queue(self, known_files: dict[str, set[DagFileInfo]]) -> None:
        for of_a_callback in [file for file in self._file_stats if file.bundle_version]:
            del self._file_stats[of_a_callback]
        super().prepare_file_queue(known_files)
