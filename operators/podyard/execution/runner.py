"""The runner, an HTTP server that runs one team's light tasks: `python -m podyard.execution.runner`.

It does a task's imports once, and forks for each task. It never runs DAG code itself, so no Python state passes from
one task to the next. It has one thread, because a process with several is not safe to fork.
"""

import os
import signal
import socket
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path
from typing import Any

import airflow
import httpx

from podyard import settings
from podyard.execution import runner_slot, warm_start
from podyard.execution.runner_eviction import EvictionGuard
from podyard.k8s.token_review import account_of

KEEP_ALIVE_SECONDS = 5


@dataclass
class Slot:
    number: int
    scheduler: socket.socket
    folder: Path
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
        config = settings.current()
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            caller = account_of(token, f"podyard-runner-{settings.own_team()}")
        except PermissionError as error:
            return self._reply(HTTPStatus.UNAUTHORIZED, str(error))
        except httpx.HTTPError as error:
            return self._reply(HTTPStatus.SERVICE_UNAVAILABLE, f"Kubernetes could not review the token: {error}")
        if caller != (config.namespace, f"{config.release}-scheduler"):
            return self._reply(HTTPStatus.FORBIDDEN, "only the scheduler may submit tasks")
        workload = self.rfile.read(int(self.headers["Content-Length"]))
        # An upgrade replaces the runner before the scheduler and the API server.
        if self.path != f"/tasks/{airflow.__version__}":
            return self._reply(HTTPStatus.SERVICE_UNAVAILABLE, "it runs another version of Airflow than the scheduler")
        if self.server.draining or len(self.server.slots) >= config.tasks.runner.slots:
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

    def __init__(self, address: tuple[str, int]) -> None:
        super().__init__(address, RequestHandler)
        self.slots: dict[int, Slot] = {}
        self.draining = False

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "draining", True))
        runner_slot.become_subreaper()
        eviction_guard = EvictionGuard(settings.current().team_namespace(str(settings.own_team())))
        while self.slots or not self.draining:
            self.handle_request()
            eviction_guard.update(is_busy=bool(self.slots))
            for pid, slot in list(self.slots.items()):
                if ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG):
                    self._release(pid, ended.si_status)
                elif time.monotonic() > slot.sent_at + KEEP_ALIVE_SECONDS:
                    slot.send("")

    def start(self, workload: bytes, scheduler: socket.socket) -> None:
        # The lowest free slot is the most likely to have the task's DAG version already.
        taken = {slot.number for slot in self.slots.values()}
        number = next(number for number in count() if number not in taken)
        folder = Path(tempfile.mkdtemp(prefix="task-"))
        if pid := os.fork():
            self.slots[pid] = Slot(number, scheduler, folder)
            return
        try:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for inherited in (self.socket, scheduler, *(slot.scheduler for slot in self.slots.values())):
                os.close(inherited.detach())
            os._exit(runner_slot.run_task(workload, number, folder))
        finally:
            os._exit(1)

    def _release(self, pid: int, status: int) -> None:
        slot = self.slots.pop(pid)
        if status:
            # The slot's process may have been killed before it could do this.
            runner_slot.clean_up(slot.folder, other_slots=self.slots)
        slot.send(f"The task's supervisor on {socket.gethostname()} ended with status {status}." if status else "done")
        slot.scheduler.close()

    def shutdown_request(self, request: Any) -> None:
        if all(slot.scheduler is not request for slot in self.slots.values()):
            super().shutdown_request(request)


if __name__ == "__main__":
    warm_start.prepare()
    Runner(("", 8080)).serve()
