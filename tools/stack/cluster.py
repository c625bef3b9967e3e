"""Clients for the embedded cluster, or for the kubectl context that the variable CONTEXT names."""

import base64
import io
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from kubernetes import client, config

from podyard.admin.upkeep import UpkeepError, pod_exec
from tools.stack import builders
from tools.stack.embedded import lifecycle, provision_node
from tools.stack.embedded.config import CONTEXT
from tools.stack.shell import STATE, StackError, locked, run, step, wait_for
from tools.stack.tools import program

FORWARDS = STATE / "forwards"


class _ClientWithTimeout(client.ApiClient):
    def call_api(self, *arguments, _request_timeout=None, **options):
        return super().call_api(*arguments, _request_timeout=_request_timeout or 120, **options)


class Cluster:
    context: str
    kubeconfig: Path | None = None
    """None means the user's own kubeconfig, of which only `context` is used."""

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | ({"KUBECONFIG": str(self.kubeconfig)} if self.kubeconfig else {})

    def kubectl(self, *arguments: object, **options) -> str:
        return run(program("kubectl"), "--context", self.context, *arguments, env=self.environment, **options)

    def execute(self, namespace: str, pod: str, *command: str, container: str = "base") -> str:
        """Returns the whole output of a command in a pod.

        Plain `kubectl exec` can lose output and still exit with 0.
        """
        kubectl = [str(program("kubectl")), "--context", self.context]
        kubectl_exec = [*kubectl, "exec", "-n", namespace, pod, "-c", container]
        output = io.BytesIO()
        try:
            pod_exec.execute(kubectl_exec, command, output, environment=self.environment)
        except UpkeepError as error:
            raise StackError(f"`{shlex.join(command)}` failed in {namespace}/{pod}: {error}") from None
        return output.getvalue().decode()

    def helm_command(self, *arguments: object, helm: str = "helm") -> list[str]:
        return [str(word) for word in (program(helm), "--kube-context", self.context, *arguments)]

    def helm(self, *arguments: object, helm: str = "helm", **options) -> str:
        return run(*self.helm_command(*arguments, helm=helm), env=self.environment, **options)

    def apply(self, *objects: dict) -> None:
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.kubectl("apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-", input=listing)

    @cached_property
    def api(self) -> client.ApiClient:
        settings = client.Configuration()
        try:
            config.load_kube_config(self.kubeconfig and str(self.kubeconfig), self.context, settings)
        except config.ConfigException as error:
            raise StackError(f"cannot use the kubectl context {self.context!r}: {error}") from None
        return _ClientWithTimeout(settings)

    @cached_property
    def core(self) -> client.CoreV1Api:
        return client.CoreV1Api(self.api)

    @cached_property
    def apps(self) -> client.AppsV1Api:
        return client.AppsV1Api(self.api)

    def log(self, pod: str, namespace: str, **options: object) -> str:
        # The client's usual call would parse a log that happens to be JSON.
        response = self.core.read_namespaced_pod_log(pod, namespace, _preload_content=False, **options)
        return response.data.decode(errors="replace")

    def secret(self, namespace: str, name: str) -> dict[str, str]:
        data = self.core.read_namespaced_secret(name, namespace).data
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def ensure_secret(self, namespace: str, name: str, make: Callable[[], dict[str, str]]) -> None:
        if not self.core.list_namespaced_secret(namespace, field_selector=f"metadata.name={name}").items:
            self.core.create_namespaced_secret(namespace, {"metadata": {"name": name}, "stringData": make()})

    def check(self) -> None:
        """Fail before anything is built if the stack cannot run here."""
        raise NotImplementedError

    def start(self) -> None:
        """Starts the cluster. This runs while the images are built."""

    def prepare(self) -> None:
        """Makes a started cluster ready for pods."""

    def deliver(self, image: str) -> str:
        """Makes a built image available to pods, and returns its name in the cluster."""
        raise NotImplementedError

    def forward(self, namespace: str, service: str, port: int) -> int:
        """Returns a loopback port that is forwarded to a Service. It stays open until `make down`."""
        raise NotImplementedError


class Embedded(Cluster):
    context = CONTEXT
    kubeconfig = lifecycle.KUBECONFIG

    @property
    def environment(self) -> dict[str, str]:
        return super().environment | {"KUBECACHEDIR": str(lifecycle.HOME / "kubectl-cache")}

    @cached_property
    def builder(self) -> builders.QuietBuilder:
        return builders.buildah()

    def check(self) -> None:
        lifecycle.install_programs()

    def start(self) -> None:
        if not lifecycle.is_up():
            with step("Starting Kubernetes"):
                lifecycle.start()

    def prepare(self) -> None:
        provision_node.import_pause_image(self.builder)
        if volumes := provision_node.missing_volumes(self.core):
            self.apply(*volumes)
        lifecycle.wait_until("the node to be ready", lambda: provision_node.node_is_ready(self.core))

    def deliver(self, image: str) -> str:
        provision_node.import_image(self.builder, image)
        return image

    def forward(self, namespace: str, service: str, port: int) -> int:
        return lifecycle.bridge(f"{service}.{namespace}.svc.cluster.local", port)


class External(Cluster):
    def __init__(self, context: str, registry: str = "") -> None:
        self.context, self.registry = context, registry.rstrip("/")

    @cached_property
    def builder(self) -> builders.QuietBuilder:
        return builders.default()

    def check(self) -> None:
        if not self.registry and not self.context.startswith("kind-"):
            raise StackError(
                f"{self.context} is not a kind cluster, so give REGISTRY=, one that its nodes can pull from"
            )
        self.kubectl("version", "--request-timeout=20s")
        classes = client.StorageV1Api(self.api).list_storage_class().items
        if not any((each.metadata.annotations or {}).get(provision_node.DEFAULT_CLASS) == "true" for each in classes):
            raise StackError(f"{self.context} has no default storage class, so the volumes would stay Pending")

    def deliver(self, image: str) -> str:
        if self.registry:
            target = f"{self.registry}/{image.removeprefix('localhost/')}"
            with step(f"Pushing {target}"):
                self.builder.run("tag", image, target)
                self.builder.push(target)
            return target
        with step(f"Loading {image} into kind"), tempfile.TemporaryDirectory() as folder:
            self.builder.save(image, archive := Path(folder, "image.tar"))
            run("kind", "load", "image-archive", archive, "--name", self.context.removeprefix("kind-"))
        return image

    def forward(self, namespace: str, service: str, port: int) -> int:
        log = FORWARDS / re.sub(r"\W", "-", f"{self.context}-{namespace}-{service}-{port}")
        with locked(FORWARDS / "lock"):
            if not _forwarder_pid(log.with_suffix(".pid")):
                command = [program("kubectl"), "--context", self.context, "port-forward", "--address", "127.0.0.1"]
                with log.open("w") as output:
                    streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                    arguments = [*command, "--namespace", namespace, f"service/{service}", f":{port}"]
                    process = subprocess.Popen(arguments, start_new_session=True, **streams)
                log.with_suffix(".pid").write_text(str(process.pid))
            first_line = wait_for(f"kubectl to forward {service}", log.read_text)
        if not (listening := re.search(r"127\.0\.0\.1:(\d+)", first_line)):
            raise StackError(f"cannot reach {service}: {first_line}")
        return int(listening[1])


def _forwarder_pid(pid_file: Path) -> int | None:
    """Returns the recorded process id, unless that id now belongs to another program."""
    if pid_file.exists() and "port-forward" in run("ps", "-ww", "-o", "args=", "-p", pid_file.read_text(), check=False):
        return int(pid_file.read_text())
    return None


def close_forwards() -> None:
    """Stops every port forward, because kubectl notices a replaced pod only at the next connection."""
    for pid_file in FORWARDS.glob("*.pid"):
        if pid := _forwarder_pid(pid_file):
            os.kill(pid, signal.SIGTERM)
        pid_file.unlink()


def chosen() -> Cluster:
    if context := os.environ.get("CONTEXT"):
        return External(context, os.environ.get("REGISTRY", ""))
    return Embedded()
