"""An install as an operator's machine reaches it: through kubectl, and so with that person's own rights."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from podyard.settings import SETTINGS_VARIABLE, Settings
from podyard.upkeep import UpkeepError

START_SECONDS = 300
POD_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Install:
    namespace: str
    release: str
    context: str | None

    def kubectl(self, *words: str, **streams: Any) -> bytes:
        command = ["kubectl", *([f"--context={self.context}"] if self.context else []), f"--namespace={self.namespace}"]
        defaults: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        try:
            done = subprocess.run([*command, *words], **(defaults | streams))
        except FileNotFoundError:
            raise UpkeepError("This command needs kubectl on the PATH.") from None
        if done.returncode:
            lines = done.stderr.decode(errors="replace").strip().splitlines()
            said = "\n".join(line for line in lines if not line.startswith("command terminated with"))
            raise UpkeepError(said.removeprefix("Error: ") or f"kubectl {words[0]} ended with {done.returncode}")
        return bytes(done.stdout or b"")

    def get(self, *words: str) -> Any:
        return json.loads(self.kubectl("get", *words, "--output=json") or "null")

    def create(self, *objects: dict[str, Any], output: str = "name") -> bytes:
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()
        return self.kubectl("create", "--validate=false", "--filename=-", f"--output={output}", input=listing)

    @cached_property
    def template(self) -> Any:
        if not (upkeep := self.get("cronjob", f"{self.release}-upkeep", "--ignore-not-found")):
            raise UpkeepError(
                f"The namespace {self.namespace} has no release named {self.release}. "
                "Give --namespace, --release or --context."
            )
        return upkeep["spec"]["jobTemplate"]["spec"]["template"]

    @cached_property
    def settings(self) -> Settings:
        variables = {each["name"]: each.get("value") for each in self.template["spec"]["containers"][0]["env"]}
        found = json.loads(variables[SETTINGS_VARIABLE])
        # Only what every release has: the install's may be newer than this command's.
        teams = [{name: team[name] for name in ("name", "namespace") if name in team} for team in found["teams"]]
        return Settings.model_validate({"release": self.release, "namespace": self.namespace, "teams": teams})

    @contextmanager
    def workshop(self, purpose: str) -> Iterator["Workshop"]:
        """A pod to work in. It displaces that of an earlier, interrupted command for the same purpose."""
        name, spec = f"{self.release}-{purpose}", self.template["spec"]
        main = spec["containers"][0] | {"args": ["sleep", str(POD_SECONDS)]}
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": self.template["metadata"] | {"name": name},
            "spec": spec | {"containers": [main, *spec["containers"][1:]]},
        }
        try:
            self.create(pod)
        except UpkeepError as error:
            if "AlreadyExists" not in str(error):
                raise
            self.kubectl("delete", "pod", name)
            self.create(pod)
        try:
            self._wait_for(name)
            yield Workshop(self, name)
        finally:
            self.kubectl("delete", "pod", name, "--wait=false", "--ignore-not-found")

    def _wait_for(self, name: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while (pod := self.get("pod", name))["status"]["phase"] != "Running":
            reason, message = trouble_of(pod) or ("Pending", "")
            if reason in ("ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError") or (
                time.monotonic() > deadline
            ):
                raise UpkeepError(f"The pod {name} does not start. {reason}: {message}")
            time.sleep(1)


@dataclass(frozen=True)
class Workshop:
    install: Install
    pod: str

    def run(self, *command: str, **streams: Any) -> bytes:
        fed = ["--stdin"] if "stdin" in streams else []
        return self.install.kubectl("exec", *fed, self.pod, "--container=base", "--", *command, **streams)

    def put(self, file: Path, path: str) -> None:
        """The pod counts the bytes while its input stays open: a runtime may drop the last ones when that closes."""
        reading, writing = os.pipe()
        with file.open("rb") as source, os.fdopen(writing, "wb", 0) as sink, ThreadPoolExecutor(1) as pool:
            pool.submit(shutil.copyfileobj, source, sink)
            with os.fdopen(reading, "rb") as feed:
                self.run("sh", "-c", 'head -c "$0" >"$1"', str(file.stat().st_size), path, stdin=feed)

    def upkeep(self, *words: str, **streams: Any) -> bytes:
        return self.run("with-ca", "python", "-m", "podyard.upkeep", *words, **streams)


def trouble_of(pod: Any) -> tuple[str, str] | None:
    """Kubernetes' reason and message, if the pod is neither ready nor done."""
    status = pod["status"]
    conditions = {each["type"]: each for each in status.get("conditions", [])}
    if status["phase"] == "Succeeded" or conditions.get("Ready", {}).get("status") == "True":
        return None
    if conditions.get("PodScheduled", {}).get("status") == "False":
        return "Unschedulable", conditions["PodScheduled"].get("message", "")
    for container in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])):
        state = container["state"]
        ended = state.get("terminated") or container["lastState"].get("terminated") or {}
        if ended.get("exitCode"):
            return ended.get("reason", "Error"), ended.get("message", "").strip()[-400:]
        if (waiting := state.get("waiting")) and waiting["reason"] != "PodInitializing":
            return waiting["reason"], waiting.get("message", "")
        if container["name"] == "wait-for-schema" and "running" in state:
            return "WaitingForSchema", ""
    return "NotReady", status.get("message", "")
