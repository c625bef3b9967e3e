"""Restarts and stops the pods that use the database. They read their keys only when they start."""

import hashlib
import time
from collections.abc import Callable, Collection
from typing import Any

import httpx

from podyard import settings
from podyard.k8s import in_cluster

WAIT_SECONDS = 900
KEY_HOLDERS = ("api", "scheduler", "dag-processor", "triggerer")


class ControlPlane:
    def __init__(self, kubernetes: httpx.Client) -> None:
        install = settings.current()
        self._kubernetes, self._release = kubernetes, install.release
        self._pods = f"/api/v1/namespaces/{install.namespace}/pods"
        self._deployments = f"/apis/apps/v1/namespaces/{install.namespace}/deployments"
        self._jobs = f"/apis/batch/v1/namespaces/{install.namespace}/jobs"

    def roll(self, keys: str) -> None:
        """Replace the pods one by one, so that some always serve. Repeating it for the same keys replaces none."""
        mark = {"podyard/keys": hashlib.sha256(keys.encode()).hexdigest()[:12]}
        patch = {"spec": {"template": {"metadata": {"annotations": mark}}}}
        for deployment in self._list(self._deployments, KEY_HOLDERS):
            path = f"{self._deployments}/{deployment['metadata']['name']}"
            self._kubernetes.patch(path, json=patch, headers=in_cluster.MERGE).raise_for_status()
        self._wait(
            "the pods with the earlier keys to go",
            lambda: [
                pod
                for pod in self._live_pods(KEY_HOLDERS)
                if not mark.items() <= pod["metadata"].get("annotations", {}).items()
            ],
        )
        self.wait_until_ready()

    def stop(self, components: Collection[str] = KEY_HOLDERS) -> None:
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
            is_seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
            return is_seen and all(status.get(count, 0) == wanted for count in ("updatedReplicas", "readyReplicas"))

        self._wait(
            "pods to be ready", lambda: [d for d in self._list(self._deployments, KEY_HOLDERS) if not is_ready(d)]
        )

    def remove_other_setup_jobs(self, current: str) -> None:
        """`kubectl apply` leaves each earlier one, and Helm that of a failed upgrade."""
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
        while left := pending():
            if time.monotonic() > deadline:
                names = ", ".join(each["metadata"]["name"] for each in left)
                raise TimeoutError(
                    f"Waited {WAIT_SECONDS} s for {what}: {names}. Run `podyard doctor`, then this again."
                )
            time.sleep(2)
