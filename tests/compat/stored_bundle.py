"""Imported by the dag-processor of parsing.py: the real bundle, reading the hub's volume without the hub."""

import os
from pathlib import Path

import httpx

from podyard.execution.dag_bundle import HubBundle, HubUnavailableError
from podyard.execution.dag_processor import Manager


class StoredBundle(HubBundle):
    def _get(self, resource, *_, **__):
        folder = Path(os.environ["AIRFLOW_HOME"], "pushed", self.name)
        if not (folder / "latest").exists():
            raise HubUnavailableError("Nothing has been pushed.")
        if resource == "latest":
            return httpx.Response(200, json={"version": (folder / "latest").read_text(), "notices": []})
        return httpx.Response(200, content=(folder / resource.removeprefix("versions/")).read_bytes())


def create_process(manager, file, create=Manager._create_process):
    """One file's time is up as soon as it starts, so that all others can have a limit that no busy machine reaches."""
    process = create(manager, file)
    if file.rel_path.name == "hangs.py":
        process.start_time -= manager.processor_timeout
    return process


Manager._create_process = create_process
