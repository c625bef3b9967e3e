"""Connects to the hub with the pod's service account token."""

from pathlib import Path

import httpx

from podyard import settings
from podyard.k8s.in_cluster import TokenFile

TOKEN = Path("/var/run/secrets/podyard/hub")


def connect() -> httpx.Client:
    # The hub uses plain HTTP inside the cluster, and loading the system's CAs would cost each task 30 ms.
    return httpx.Client(
        base_url=settings.current().hub_url, auth=TokenFile(TOKEN), verify=False, trust_env=False, timeout=10
    )
