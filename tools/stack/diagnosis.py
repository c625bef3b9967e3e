"""Reports the state, events and last log lines of each unready pod when a step fails on the cluster."""

from kubernetes.client import ApiException, V1Pod

from tools.stack.cluster import Cluster

FATAL_REASONS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def _containers(pod: V1Pod) -> list:
    return [*(pod.status.init_container_statuses or []), *(pod.status.container_statuses or [])]


def is_ready_or_done(pod: V1Pod) -> bool:
    ready = any(each.type == "Ready" and each.status == "True" for each in pod.status.conditions or [])
    return ready or pod.status.phase == "Succeeded"


def cannot_start(pod: V1Pod) -> bool:
    return not is_ready_or_done(pod) and any(
        container.restart_count >= 3 or (container.state.waiting and container.state.waiting.reason in FATAL_REASONS)
        for container in _containers(pod)
    )


def report(cluster: Cluster, *namespaces: str) -> str:
    pods = [pod for namespace in namespaces for pod in cluster.core.list_namespaced_pod(namespace).items]
    unready = [pod for pod in pods if not is_ready_or_done(pod) and not pod.metadata.deletion_timestamp]
    # A pod that admission refused exists only as a warning on its owner.
    refusals = [
        f"{event.involved_object.kind} {event.involved_object.name}: {event.message}"
        for namespace in namespaces
        for event in cluster.core.list_namespaced_event(namespace, field_selector="reason=FailedCreate").items
    ]
    return "\n".join([*refusals[-5:], *(_describe(cluster, pod) for pod in sorted(unready, key=cannot_start))])


def _describe(cluster: Cluster, pod: V1Pod) -> str:
    name, namespace = pod.metadata.name, pod.metadata.namespace
    events = cluster.core.list_namespaced_event(namespace, field_selector=f"involvedObject.uid={pod.metadata.uid}")
    lines = [f"\n=== Pod {namespace}/{name} is {pod.status.phase}", "Events:"]
    lines += [f"  {event.reason}: {event.message}" for event in events.items[-6:]]
    for container in _containers(pod):
        try:
            log = cluster.log(name, namespace, container=container.name, tail_lines=30)
        except ApiException:  # The container has not started.
            continue
        lines += [f"Log of {container.name} (restarts: {container.restart_count}):", log.rstrip()]
    return "\n".join(lines)
