"""What to show when a step fails on the cluster: each troubled pod's state, events and last log lines."""

from kubernetes.client import ApiException, CoreV1Api, V1Pod

from tests.stack.shell import tail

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


def report(core: CoreV1Api, *namespaces: str) -> str:
    pods = [pod for namespace in namespaces for pod in core.list_namespaced_pod(namespace).items]
    troubled = [pod for pod in pods if not is_settled(pod) and not pod.metadata.deletion_timestamp]
    # A pod that admission refused exists only as a warning on its owner.
    refusals = [
        f"{event.involved_object.kind} {event.involved_object.name}: {event.message}"
        for namespace in namespaces
        for event in core.list_namespaced_event(namespace, field_selector="reason=FailedCreate").items
    ]
    return "\n".join([*refusals[-5:], *(_describe(core, pod) for pod in sorted(troubled, key=is_hopeless))])


def _describe(core: CoreV1Api, pod: V1Pod) -> str:
    name, namespace = pod.metadata.name, pod.metadata.namespace
    events = core.list_namespaced_event(namespace, field_selector=f"involvedObject.uid={pod.metadata.uid}").items
    lines = [f"\n=== Pod {namespace}/{name} is {pod.status.phase}", "Events:"]
    lines += [f"  {event.reason}: {event.message}" for event in events[-6:]]
    for container in _containers(pod):
        try:
            log = core.read_namespaced_pod_log(name, namespace, container=container.name, tail_lines=30)
        except ApiException:  # It has not started.
            continue
        lines += [f"Log of {container.name} (restarts: {container.restart_count}):", tail(log or "", 30)]
    return "\n".join(lines)
