"""Restarts and stops the control plane's pods, which read their encryption and signing keys only when they start."""

import hashlib
import time
from collections.abc import Callable, Collection
from typing import Any

import httpx

from podyard import settings
from podyard.k8s import in_cluster

WAIT_SECONDS = 900
COMPONENTS = ("api", "scheduler", "dag-processor", "triggerer")


class ControlPlane:
    def __init__(self, kubernetes: httpx.Client) -> None:
        namespace = settings.current().namespace
        self._kubernetes, self._release = kubernetes, settings.current().release
        self._pods = f"/api/v1/namespaces/{namespace}/pods"
        self._deployments = f"/apis/apps/v1/namespaces/{namespace}/deployments"
        self._jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"

    def rolling_restart(self, keys: str) -> None:
        """Replaces the pods one by one. A second call with the same keys replaces none."""
        annotation = {"podyard/keys": hashlib.sha256(keys.encode()).hexdigest()[:12]}
        patch = {"spec": {"template": {"metadata": {"annotations": annotation}}}}
        for deployment in self._list(self._deployments, COMPONENTS):
            path = f"{self._deployments}/{deployment['metadata']['name']}"
            self._kubernetes.patch(path, json=patch, headers=in_cluster.MERGE).raise_for_status()
        self._wait(
            "the pods with the earlier keys to stop",
            lambda: [
                pod
                for pod in self._live_pods(COMPONENTS)
                if not annotation.items() <= pod["metadata"].get("annotations", {}).items()
            ],
        )
        self.wait_until_ready()

    def stop(self, components: Collection[str] = COMPONENTS) -> None:
        """Deletes the current pods and waits until they are gone. Kubernetes starts others."""
        old = {pod["metadata"]["name"] for pod in self._live_pods(components)}
        for name in old:
            self._delete(f"{self._pods}/{name}")
        self._wait(
            "pods to stop", lambda: [pod for pod in self._live_pods(components) if pod["metadata"]["name"] in old]
        )

    def wait_until_ready(self) -> None:
        def is_ready(deployment: Any) -> bool:
            status, wanted = deployment["status"], deployment["spec"]["replicas"]
            is_observed = status.get("observedGeneration") == deployment["metadata"]["generation"]
            return is_observed and all(status.get(count, 0) == wanted for count in ("updatedReplicas", "readyReplicas"))

        self._wait(
            "pods to be ready", lambda: [d for d in self._list(self._deployments, COMPONENTS) if not is_ready(d)]
        )

    def remove_other_setup_jobs(self, current: str) -> None:
        """Deletes the earlier setup Jobs, which `kubectl apply` and a failed Helm upgrade leave behind."""
        jobs = {job["metadata"]["name"] for job in self._list(self._jobs, ["setup"])}
        for name in jobs - {current} if current in jobs else ():
            self._delete(f"{self._jobs}/{name}")

    def _live_pods(self, components: Collection[str]) -> list[Any]:
        return [
            pod for pod in self._list(self._pods, components) if pod["status"]["phase"] not in ("Failed", "Succeeded")
        ]

    def _list(self, collection: str, components: Collection[str]) -> list[Any]:
        selector = f"app.kubernetes.io/instance={self._release},app.kubernetes.io/component in ({','.join(components)})"
        return list(
            self._kubernetes.get(collection, params={"labelSelector": selector}).raise_for_status().json()["items"]
        )

    def _delete(self, path: str) -> None:
        reply = self._kubernetes.delete(path, params={"propagationPolicy": "Background"})
        if reply.status_code != httpx.codes.NOT_FOUND:
            reply.raise_for_status()

    def _wait(self, what: str, pending: Callable[[], list[Any]]) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while remaining := pending():
            if time.monotonic() > deadline:
                names = ", ".join(each["metadata"]["name"] for each in remaining)
                raise TimeoutError(
                    f"Waited {WAIT_SECONDS} s for {what}: {names}. Run `podyard doctor`, then try again."
                )
            time.sleep(2)
