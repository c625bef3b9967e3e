"""A team's warm runner: `python -m podyard.execution.runner`.

It does a task's imports once, and forks for each task. It never runs DAG code itself, so no Python state passes from
one task to the next. It has one thread, because only that is safe to fork.
"""

import os
import shutil
import signal
import socket
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import airflow
import httpx
import psutil

from podyard import settings
from podyard.execution import warm_start
from podyard.k8s.token_review import account_of

KEEP_ALIVE_SECONDS = 5


@dataclass
class Slot:
    scheduler: socket.socket
    scratch: str
    sent_at: float = field(default_factory=time.monotonic)

    def send(self, text: str) -> None:
        self.sent_at = time.monotonic()
        # The scheduler may have gone. The task goes on without it.
        with suppress(OSError):
            self.scheduler.sendall(f"{text}\n".encode())


class RequestHandler(BaseHTTPRequestHandler):
    server: "Runner"
    timeout = 5

    def do_GET(self) -> None:
        self._reply(HTTPStatus.OK)

    def do_POST(self) -> None:
        install = settings.current()
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            caller = account_of(token, f"podyard-runner-{settings.own_team()}")
        except PermissionError as error:
            return self._reply(HTTPStatus.UNAUTHORIZED, str(error))
        except httpx.HTTPError as error:
            return self._reply(HTTPStatus.SERVICE_UNAVAILABLE, f"Kubernetes could not review the token: {error}")
        if caller != (install.namespace, f"{install.release}-scheduler"):
            return self._reply(HTTPStatus.FORBIDDEN, "only the scheduler may hand over work")
        workload = self.rfile.read(int(self.headers["Content-Length"]))
        # An upgrade replaces the runner before the scheduler and the API server.
        if self.path != f"/tasks/{airflow.__version__}":
            return self._reply(HTTPStatus.SERVICE_UNAVAILABLE, "it runs another version of Airflow than the scheduler")
        if self.server.draining or len(self.server.slots) >= install.tasks.runner.slots:
            return self._reply(HTTPStatus.SERVICE_UNAVAILABLE, "it has no free slot")
        self._reply(HTTPStatus.OK)
        return self.server.start(workload, self.connection)

    def _reply(self, status: HTTPStatus, text: str = "") -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_request(self, *_: Any, **__: Any) -> None:
        pass


class Runner(HTTPServer):
    request_queue_size = 256
    timeout = 0.1

    def __init__(self, port: int) -> None:
        super().__init__(("", port), RequestHandler)
        self.slots: dict[int, Slot] = {}
        self.draining = False

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "draining", True))
        while self.slots or not self.draining:
            self.handle_request()
            for pid, slot in list(self.slots.items()):
                if ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    self._release(pid, ended.si_status)
                elif time.monotonic() > slot.sent_at + KEEP_ALIVE_SECONDS:
                    slot.send("")

    def start(self, workload: bytes, scheduler: socket.socket) -> None:
        scratch = tempfile.mkdtemp(prefix="task-")
        if pid := os.fork():
            self.slots[pid] = Slot(scheduler, scratch)
            return
        try:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for inherited in (self.socket, scheduler, *(slot.scheduler for slot in self.slots.values())):
                os.close(inherited.detach())
            os.environ["TMPDIR"] = tempfile.tempdir = scratch
            # A sensor's next poke has the same log path, and may start before this one has sent its last line.
            os.environ["AIRFLOW__LOGGING__BASE_LOG_FOLDER"] = f"{scratch}/.logs"
            os.chdir(scratch)
            os._exit(warm_start.supervise(workload))
        finally:
            os._exit(1)

    def _release(self, pid: int, status: int) -> None:
        # A pod would take the task's stray processes and files with it.
        for process in psutil.pids():
            with suppress(ProcessLookupError):
                if os.getsid(process) == pid:
                    os.kill(process, signal.SIGKILL)
        os.waitpid(pid, 0)
        slot = self.slots.pop(pid)
        slot.send(f"The task's supervisor on {socket.gethostname()} ended with status {status}." if status else "done")
        slot.scheduler.close()
        shutil.rmtree(slot.scratch, ignore_errors=True)

    def shutdown_request(self, request: Any) -> None:
        if all(slot.scheduler is not request for slot in self.slots.values()):
            super().shutdown_request(request)


if __name__ == "__main__":
    warm_start.prepare()
    Runner(8080).serve()
