"""Removes operator pods whose launcher was killed, when no retry comes to do it.

Kubernetes has no deadline that can be extended, and none at all for a pod that waits for its Secret. So a pod carries
a lease as a label, its launcher renews it, and anyone may delete a pod whose lease has run out.
"""

import time

from kubernetes.client import ApiException, CoreV1Api

from podyard.operators.streams import REQUEST_TIMEOUT

LEASE_LABEL = "podyard/attended-until"
LEASE_SECONDS = 360
RENEW_EVERY = 60


def lease() -> dict[str, str]:
    return {LEASE_LABEL: str(int(time.time()) + LEASE_SECONDS)}


def remove_orphans(client: CoreV1Api, namespace: str) -> list[str]:
    """Delete the pods whose lease has run out, and return their names. One request when there is none."""
    expired = f"{LEASE_LABEL}<{int(time.time())}"
    pods = client.list_namespaced_pod(namespace, label_selector=expired, _request_timeout=REQUEST_TIMEOUT).items
    names = [
        pod.metadata.name for pod in pods if pod.metadata and pod.metadata.name and not pod.metadata.deletion_timestamp
    ]
    for name in names:
        try:
            client.delete_namespaced_pod(name, namespace, _request_timeout=REQUEST_TIMEOUT)
        except ApiException as error:
            if error.status != 404:
                raise
    return names
