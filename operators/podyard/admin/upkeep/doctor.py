"""`podyard doctor`: what Kubernetes says of an install, then what a pod inside it finds."""

import json
from collections.abc import Iterator
from typing import Any

from podyard.admin.upkeep import UpkeepError
from podyard.admin.upkeep.findings import Finding
from podyard.admin.upkeep.remote import Install
from podyard.k8s.pod_diagnosis import container_statuses, why_not_ready
from podyard.settings.teams import TASK_SERVICE_ACCOUNT

_PULL = "Check images.registry, images.tag and images.pullSecrets, and that the image was pushed."
_REMEDIES = {
    **dict.fromkeys(("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"), _PULL),
    "Unschedulable": "Add a node, or lower its requests in `resources`, or mend its node selector in `patches`.",
    "CreateContainerConfigError": "Make the Secret or the key that it names. The setup Job makes the release's own.",
    "ContainerCreating": "`kubectl describe pod` says what it waits for: most often a Secret or a volume.",
    "OOMKilled": "Raise its memory limit in `resources`.",
}
_APPLY_AGAIN = "Apply the chart again, and see that nothing removes or changes its objects."


def check(install: Install) -> Iterator[Finding]:
    namespaces = [install.settings.team_namespace(team.name) for team in install.settings.teams]
    kinds, own = "deployments,statefulsets,pods,persistentvolumeclaims", f"app.kubernetes.io/instance={install.release}"
    objects = [
        each
        for namespace in (install.namespace, *namespaces)
        for each in install.get(kinds, f"--namespace={namespace}", f"--selector={own}")["items"]
    ]
    broken = [finding for each in objects if (finding := _trouble(each))]
    yield from broken or [Finding("ok", "pods", "all are ready, and their volumes bound")]
    denied = list(_missing_rights(install, namespaces))
    yield from denied or [Finding("ok", "rights", "the scheduler, the hub and the tasks have theirs")]
    try:
        with install.workshop("doctor") as pod:
            # A canary would only wait for what is already known to be broken.
            pod.upkeep("examine", "/tmp/findings", "--no-canary" if broken or denied else "--canary")
            yield from (Finding(**each) for each in json.loads(pod.run("cat", "/tmp/findings")))
    except UpkeepError as error:
        yield Finding("FAIL", "inside the cluster", str(error)[-600:], "Mend the failures above first.")


def _trouble(item: Any) -> Finding | None:
    kind, metadata = item["kind"], item["metadata"]
    subject, component = (
        f"{metadata['namespace']}/{metadata['name']}",
        metadata["labels"]["app.kubernetes.io/component"],
    )
    if kind == "PersistentVolumeClaim" and item["status"]["phase"] != "Bound":
        remedy = "Give the cluster a default storage class, or name one in hub.volume and database.volume."
        return Finding("FAIL", subject, "the claim has no volume", remedy)
    is_over = item["status"].get("phase") == "Failed" or "deletionTimestamp" in metadata or component == "upkeep"
    if kind == "Pod" and not is_over and (obstacle := why_not_ready(item)):
        if any(each.name == "wait-for-schema" and "running" in each.state for each in container_statuses(item)):
            return Finding("FAIL", subject, "it waits for the database's schema", "Read the setup Job's log.")
        remedy = _REMEDIES.get(obstacle.reason, f"Read `kubectl -n {metadata['namespace']} logs {metadata['name']}`.")
        return Finding("FAIL", subject, f"{obstacle.reason}: {obstacle.cause[:600]}", remedy)
    if kind in ("Deployment", "StatefulSet") and not item["status"].get("replicas"):
        refusals = [
            each["message"] for each in item["status"].get("conditions", []) if each["type"] == "ReplicaFailure"
        ]
        return Finding("FAIL", subject, " ".join(["it has no pod.", *refusals]), _APPLY_AGAIN)
    return None


def _missing_rights(install: Install, namespaces: list[str]) -> Iterator[Finding]:
    def review(namespace: str, account: str, /, **attributes: str) -> dict[str, Any]:
        spec = {"user": f"system:serviceaccount:{namespace}:{account}", "resourceAttributes": attributes}
        return {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}

    tokens = {"verb": "create", "group": "authentication.k8s.io", "resource": "tokenreviews"}
    reviews = [review(install.namespace, f"{install.release}-hub", **tokens)]
    for team in namespaces:
        reviews.append(review(team, TASK_SERVICE_ACCOUNT, namespace=team, verb="create", resource="secrets"))
        for account in ((install.namespace, f"{install.release}-scheduler"), (team, TASK_SERVICE_ACCOUNT)):
            reviews += [
                review(*account, namespace=team, verb=v, resource="pods") for v in ("create", "watch", "delete")
            ]
    facts = "{.status.allowed} {.spec.user} {.spec.resourceAttributes['verb','resource','namespace']}"
    for line in install.create(*reviews, output=f'jsonpath={facts}{{"\\n"}}').decode().splitlines():
        allowed, user, verb, resource, *namespace = line.split()
        if allowed != "true":
            yield Finding(
                "FAIL", "rights", f"{user} may not {verb} {' in '.join([resource, *namespace])}", _APPLY_AGAIN
            )
