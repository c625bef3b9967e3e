"""What the teams' namespaces need that the chart cannot render."""

import sys

import httpx

from podyard.settings import Settings

POD_SECURITY = "pod-security.kubernetes.io/enforce"
_COPY = {"podyard/copy": "true"}


def require_restricted(kubernetes: httpx.Client, install: Settings) -> None:
    for namespace in (team.namespace for team in install.teams if team.namespace):
        labels = kubernetes.get(f"/api/v1/namespaces/{namespace}").raise_for_status().json()["metadata"]["labels"]
        if labels.get(POD_SECURITY) != "restricted":
            sys.exit(
                f"A task could take over a node from the namespace {namespace}. "
                f"Run: kubectl label namespace {namespace} {POD_SECURITY}=restricted"
            )


def copy_pull_secrets(kubernetes: httpx.Client, install: Settings) -> None:
    """Nobody could have put them into a namespace that the chart has only just made. A team's own stays as it is."""
    for name in install.images.pull_secrets:
        found = kubernetes.get(f"/api/v1/namespaces/{install.namespace}/secrets/{name}")
        if found.status_code == httpx.codes.NOT_FOUND:
            sys.exit(f"images.pullSecrets names {name}, but the namespace {install.namespace} has no such Secret.")
        source = found.raise_for_status().json()
        copy = {"metadata": {"name": name, "labels": _COPY}, "type": source["type"], "data": source["data"]}
        for team in install.teams:
            secrets = f"/api/v1/namespaces/{install.team_namespace(team.name)}/secrets"
            present = kubernetes.get(f"{secrets}/{name}")
            if present.status_code == httpx.codes.NOT_FOUND:
                kubernetes.post(secrets, json=copy).raise_for_status()
            elif present.raise_for_status().json()["metadata"].get("labels") == _COPY:
                kubernetes.put(f"{secrets}/{name}", json=copy).raise_for_status()
