"""What to show when a step fails on the cluster: each troubled pod's state, events and last log lines."""

from kubernetes.client import ApiException, V1Pod

from tools.stack.cluster import Cluster

HOPELESS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def _containers(pod: V1Pod) -> list:
    return [*(pod.status.init_container_statuses or []), *(pod.status.container_statuses or [])]


def is_settled(pod: V1Pod) -> bool:
    ready = any(each.type == "Ready" and each.status == "True" for each in pod.status.conditions or [])
    return ready or pod.status.phase == "Succeeded"


def is_hopeless(pod: V1Pod) -> bool:
    """Whether waiting any longer would only put off the error."""
    return not is_settled(pod) and any(
        container.restart_count >= 3 or (container.state.waiting and container.state.waiting.reason in HOPELESS)
        for container in _containers(pod)
    )


def report(cluster: Cluster, *namespaces: str) -> str:
    pods = [pod for namespace in namespaces for pod in cluster.core.list_namespaced_pod(namespace).items]
    troubled = [pod for pod in pods if not is_settled(pod) and not pod.metadata.deletion_timestamp]
    # A pod that admission refused exists only as a warning on its owner.
    refusals = [
        f"{event.involved_object.kind} {event.involved_object.name}: {event.message}"
        for namespace in namespaces
        for event in cluster.core.list_namespaced_event(namespace, field_selector="reason=FailedCreate").items
    ]
    return "\n".join([*refusals[-5:], *(_describe(cluster, pod) for pod in sorted(troubled, key=is_hopeless))])


def _describe(cluster: Cluster, pod: V1Pod) -> str:
    name, namespace = pod.metadata.name, pod.metadata.namespace
    events = cluster.core.list_namespaced_event(
        namespace, field_selector=f"involvedObject.uid={pod.metadata.uid}"
    ).items
    lines = [f"\n=== Pod {namespace}/{name} is {pod.status.phase}", "Events:"]
    lines += [f"  {event.reason}: {event.message}" for event in events[-6:]]
    for container in _containers(pod):
        try:
            log = cluster.log(name, namespace, container=container.name, tail_lines=30)
        except ApiException:  # It has not started.
            continue
        lines += [f"Log of {container.name} (restarts: {container.restart_count}):", log.rstrip()]
    return "\n".join(lines)
