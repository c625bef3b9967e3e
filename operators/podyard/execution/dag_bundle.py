"""The Airflow bundle that fetches a team's DAG archives from the hub.

A task gets its run's version in a folder that never changes. The dag-processor gets the latest version behind a symlink
at a fixed path, so that the files already in its queue are read from the new version.

On the runner each slot has its own copy of one version. A task may write into it, as in a pod, and the slot's next task
then fetches the version again.
"""

import fcntl
import hashlib
import io
import os
import re
import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import tenacity
from airflow.dag_processing.bundles.base import BaseDagBundle, BundleVersion

from podyard.projects import files
from podyard.projects.images import BUILD_FILE

if TYPE_CHECKING:
    import httpx

NOTICE_FILE = "_podyard_delivery.py"
_NOTICE = """\
# Not an Airflow DAG: this file shows problems with the delivery of dags/ as an import error.
from podyard.execution.dag_bundle import report

report({notices!r})
"""
TASK_TIMEOUT_SECONDS = 180.0
"""How long a task waits for a hub that is restarting."""
UNREPORTED_SECONDS = 30.0
"""A shorter outage of the hub, such as a restart, is not shown to authors."""
SLOT_VARIABLE = "PODYARD_RUNNER_SLOT"
KEPT_VERSIONS = 3
UNUSED_SECONDS = 3600.0


class DeliveryError(Exception):
    """The DAG files could not be fetched from the hub."""


class HubUnavailableError(DeliveryError):
    """The request is retryable."""


def report(notices: list[str]) -> None:
    if notices:
        raise DeliveryError("\n\n" + "\n\n".join(notices))


class HubBundle(BaseDagBundle):
    supports_versioning = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.version and not re.fullmatch(files.VERSION_PATTERN, self.version):
            raise DeliveryError(f"{self.version!r} is not a DAG version of the hub: clear the run to use the latest")
        self._in_use: IO[bytes] | None = None
        self._updated_at = time.monotonic()
        self._slot = os.environ.get(SLOT_VARIABLE)
        if self._slot:
            self.base_dir /= f"slot-{self._slot}"
            self.versions_dir = self.base_dir / "versions"
        self._fingerprint_file = self.base_dir / "fingerprint"

    @property
    def path(self) -> Path:
        return self.versions_dir / self.version if self.version else self.base_dir / "current"

    def initialize(self) -> None:
        if self._slot and not self._is_unmodified():
            files.remove(self.base_dir)
        if self.version:
            self._ensure_version(self.version, TASK_TIMEOUT_SECONDS)
        else:
            # Only a task waits for the hub. The dag-processor retries later, and has other teams to serve meanwhile.
            from podyard.settings import own_team

            self._update_to_latest(TASK_TIMEOUT_SECONDS if own_team() else 0)
        super().initialize()

    def _is_unmodified(self) -> bool:
        return self._fingerprint_file.exists() and self._fingerprint_file.read_text() == _fingerprint(self.path)

    def get_current_version(self) -> BundleVersion:
        return BundleVersion(self.version or self.path.readlink().name)

    def refresh(self) -> None:
        if self.version:
            return
        try:
            self._update_to_latest(timeout=0)
        except Exception as error:
            if time.monotonic() - self._updated_at >= UNREPORTED_SECONDS:
                _write_notices(self.path, [f"New pushes are not being delivered; the DAGs stay as they are. {error}"])
            raise
        self._updated_at = time.monotonic()

    def _update_to_latest(self, timeout: float) -> None:
        latest = self._get("latest", timeout).json()
        folder = self._ensure_version(latest["version"], timeout)
        _write_notices(folder, latest["notices"])
        if self.path.resolve() != folder.resolve():
            _mark_for_parsing(folder, previous=self.path)
            link = self.base_dir / f".{uuid.uuid4()}"
            link.symlink_to(folder.relative_to(self.base_dir))
            link.replace(self.path)

    def _ensure_version(self, version: str, timeout: float) -> Path:
        """Fetches the version if it is missing, and keeps other processes from removing it while this object lives."""
        folder = self.versions_dir / version
        with self.lock():
            if self._lock_version(folder):
                return folder
        # The lock is released, so that a wait for the hub blocks no task whose version is already on disk.
        archive = self._get(f"versions/{version}", timeout).content
        with self.lock():
            if not self._lock_version(folder):
                partial = self.base_dir / "partial"
                shutil.rmtree(partial, ignore_errors=True)
                files.write(files.unpack(io.BytesIO(archive), version), partial)
                (partial / NOTICE_FILE).write_text(_NOTICE.format(notices=[]))
                self.versions_dir.mkdir(exist_ok=True)
                partial.rename(folder)
                if self._slot:
                    self._fingerprint_file.write_text(_fingerprint(folder))
                self._lock_version(folder)
                self._remove_unused()
        return folder

    def _lock_version(self, folder: Path) -> bool:
        if not folder.is_dir():
            return False
        os.utime(folder)
        previous, self._in_use = self._in_use, (folder / BUILD_FILE).open("rb")
        fcntl.flock(self._in_use, fcntl.LOCK_SH)
        if previous:
            previous.close()
        return True

    def _remove_unused(self) -> None:
        by_last_use = sorted(((f.stat().st_mtime, f) for f in self.versions_dir.iterdir()), reverse=True)
        for used, folder in by_last_use[KEPT_VERSIONS:]:
            if used < time.time() - UNUSED_SECONDS:
                with suppress(BlockingIOError), (folder / BUILD_FILE).open("rb") as marker:
                    fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    # The folder is moved first, so that a half-removed one is never taken for a version.
                    shutil.rmtree(folder.rename(self.base_dir / "partial"))

    def _get(self, resource: str, timeout: float) -> "httpx.Response":
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(HubUnavailableError),
            wait=tenacity.wait_exponential(multiplier=0.2, max=3),
            stop=tenacity.stop_before_delay(timeout),
            reraise=True,
        )
        return retrying(_request, f"/dags/{self.name}/{resource}")


def _request(url: str) -> "httpx.Response":
    import httpx

    from podyard.hub_client.client import connect

    try:
        with connect() as hub:
            response = hub.get(url, timeout=httpx.Timeout(10, connect=2))
    except httpx.TransportError as error:
        raise HubUnavailableError(f"The hub does not answer: {error!r}") from None
    if not response.is_success:
        kind = HubUnavailableError if response.is_server_error else DeliveryError
        raise kind(f"The hub answered {response.status_code}: {response.text[:500]}")
    return response


def _fingerprint(folder: Path) -> str:
    """Returns a hash that changes with anything in the folder, apart from Python's bytecode."""
    entries = []
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - {"__pycache__"}
        entries.append(f"{parent} {os.lstat(parent).st_mode} {sorted(folders)}")
        for path in (f"{parent}/{name}" for name in names):
            status = os.lstat(path)
            entries.append(f"{path} {status.st_mode} {status.st_size} {status.st_ctime_ns}")
    return hashlib.sha256(os.fsencode("\0".join(sorted(entries)))).hexdigest()


def _write_notices(folder: Path, notices: list[str]) -> None:
    """Notices are not part of a version, so a short failure of git creates no new version."""
    file, text = folder / NOTICE_FILE, _NOTICE.format(notices=notices)
    if file.read_text() != text:
        partial = folder / f".{uuid.uuid4()}"
        partial.write_text(text)
        partial.replace(file)


def _mark_for_parsing(folder: Path, previous: Path) -> None:
    """Airflow parses, newest first, the files that were modified since their last parse ended.

    Every file is touched, because only a parse moves a DAG to the new version. Changed files are dated two seconds
    ahead, so that they go first and a parse of their old code that is just ending does not count.
    """
    now = time.time()
    for file in folder.rglob("*"):
        if file.suffix in (".py", ".zip", ".yaml", ".yml") and file.is_file():
            old = previous / file.relative_to(folder)
            changed = previous.exists() and not (old.is_file() and old.read_bytes() == file.read_bytes())
            os.utime(file, (now, now + 2 * changed))
