"""A client for Airflow's REST API, for the demo and the tests."""

import contextlib
import json
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

import httpx
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from tools.stack.shell import StackError, tail, wait_for


class Airflow:
    def __init__(self, url: str, password: str, username: str = "admin") -> None:
        self.url, self.username, self.password = url, username, password

    @cached_property
    def http(self) -> httpx.Client:
        """A logged-in client whose paths are relative to /api/v2. It does not raise for an error status."""
        client = httpx.Client(base_url=f"{self.url}/api/v2", timeout=120, trust_env=False)
        # The server closes idle connections, and a request must not race with that.
        client.headers["Connection"] = "close"
        login = {"username": self.username, "password": self.password}

        def log_in() -> httpx.Response | None:
            with contextlib.suppress(httpx.TransportError):
                return client.post(f"{self.url}/auth/token", json=login)

        token = _json_or_raise(wait_for("Airflow's API server", log_in, interval=1))["access_token"]
        client.headers["Authorization"] = f"Bearer {token}"
        return client

    def get(self, path: str, **parameters: object) -> dict:
        """Repeats the request while the connection fails, as it does when a busy API server is briefly not ready."""
        retrying = Retrying(
            retry=retry_if_exception_type((httpx.NetworkError, httpx.RemoteProtocolError)),
            stop=stop_after_delay(120),
            wait=wait_fixed(1),
            reraise=True,
        )
        return _json_or_raise(retrying(self.http.get, path, params=parameters))

    def post(self, path: str, **body: object) -> dict:
        return _json_or_raise(self.http.post(path, json=body))

    def patch(self, path: str, **body: object) -> dict:
        return _json_or_raise(self.http.patch(path, json=body))

    def listing(self, path: str, key: str, **parameters: object) -> list[dict]:
        found: list[dict] = []
        while (page := self.get(path, offset=len(found), limit=100, **parameters))[key]:
            found += page[key]
            if len(found) >= page["total_entries"]:
                break
        return found

    def dags(self) -> list[dict]:
        return self.listing("/dags", "dags")

    def import_errors(self) -> dict[str, str]:
        return {error["filename"]: error["stack_trace"] for error in self.listing("/importErrors", "import_errors")}

    def wait_for_dag(self, dag_id: str, timeout: float = 180) -> dict:
        def parsed() -> dict | None:
            response = self.http.get(f"/dags/{dag_id}")
            return response.json() if response.is_success and not response.json()["is_stale"] else None

        try:
            return wait_for(f"the DAG {dag_id}", parsed, timeout, interval=1)
        except StackError as error:
            errors = (f"{file}:\n{trace[:1000]}" for file, trace in self.import_errors().items())
            raise StackError("\n".join([str(error), *errors])) from None

    def unpause(self, dag_id: str) -> None:
        if self.wait_for_dag(dag_id)["is_paused"]:
            self.patch(f"/dags/{dag_id}", is_paused=False)

    def start_dag(self, dag_id: str, conf: dict | None = None, **fields: object) -> "Run":
        """Unpause the DAG and trigger a run. `fields` are the API's, such as `logical_date`."""
        self.unpause(dag_id)
        run = self.post(f"/dags/{dag_id}/dagRuns", **{"logical_date": None, "conf": conf or {}, **fields})
        return Run(self, dag_id, run["dag_run_id"])


@dataclass(frozen=True)
class Run:
    airflow: Airflow
    dag_id: str
    run_id: str

    @property
    def path(self) -> str:
        return f"/dags/{self.dag_id}/dagRuns/{quote(self.run_id, safe='')}"

    @property
    def state(self) -> str:
        return self.airflow.get(self.path)["state"]

    def tasks(self) -> list[dict]:
        return self.airflow.listing(f"{self.path}/taskInstances", "task_instances")

    def task(self, task_id: str, map_index: int = -1) -> dict:
        return self.airflow.get(f"{self.path}/taskInstances/{task_id}" + (f"/{map_index}" if map_index >= 0 else ""))

    def states(self) -> dict[str, str | None]:
        """Returns each task's state by its id, which is `task_id[index]` for a mapped task."""
        return {
            task["task_id"] + (f"[{task['map_index']}]" if task["map_index"] >= 0 else ""): task["state"]
            for task in self.tasks()
        }

    def log(self, task_id: str, attempt: int | None = None, map_index: int = -1) -> str:
        """Returns one line for each log entry: its message, and then its other fields as JSON."""
        attempt = attempt or max(self.task(task_id, map_index)["try_number"], 1)
        path = f"{self.path}/taskInstances/{task_id}/logs/{attempt}"
        return "\n".join(map(_log_line, self.airflow.get(path, full_content=True, map_index=map_index)["content"]))

    def xcom(self, task_id: str, key: str = "return_value", map_index: int = -1) -> object:
        path = f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}"
        return self.airflow.get(path, map_index=map_index, deserialize=True)["value"]

    def wait_for_task(self, task_id: str, *states: str, timeout: float = 240) -> None:
        self._wait(f"{task_id} to be {' or '.join(states)}", lambda: self.states().get(task_id) in states, timeout)

    def wait(self, expect: str | None = "success", timeout: float = 280) -> "Run":
        """Waits until the run ends, and raises if its state is not `expect`. None accepts any state."""
        self._wait("its end", lambda: self.state in ("success", "failed"), timeout)
        if expect and self.state != expect:
            raise StackError(f"{self.dag_id} ended as {self.state}, not {expect}\n{self.report()}")
        return self

    def report(self) -> str:
        unsuccessful = [task for task in self.tasks() if task["state"] in ("failed", "up_for_retry", "running")]
        logs = (
            f"=== Log of {task['task_id']}\n{tail(self.log(task['task_id'], map_index=task['map_index']), 25)}"
            for task in unsuccessful
        )
        return "\n".join([f"Tasks: {self.states()}", *logs])

    def _wait(self, what: str, probe, timeout: float) -> None:
        try:
            wait_for(what, probe, timeout, interval=1)
        except StackError as error:
            raise StackError(f"{self.dag_id}: {error}\n{self.report()}") from None


def _log_line(entry: dict | str) -> str:
    if isinstance(entry, str):
        return entry
    standard_fields = ("event", "timestamp", "level", "logger", "filename", "lineno", "ti_id")
    fields = {key: value for key, value in entry.items() if key not in standard_fields}
    return f"{entry['event']} {json.dumps(fields, ensure_ascii=False)}" if fields else entry["event"]


def _json_or_raise(response: httpx.Response) -> dict:
    if response.is_error:
        raise StackError(f"{response.request.method} {response.url.path} gave {response.status_code}: {response.text}")
    return response.json()
