"""What PodOperator adds to a pod, and what a late Secret would cost without its gate."""

import logging
import os
import statistics
import time

from kubernetes import client as k8s
from kubernetes import watch

from tools.stack import cluster as clusters
from tools.stack.stack import Stack

REPEATS = int(os.environ.get("REPEATS", 5))


def bare_pod(team, secrets=None):
    """A pod that is created and watched and nothing else. With a Secret, the time counts from its late arrival."""
    pod = team.task().build_pod_request_obj()
    if secrets:
        secrets.attach(pod.spec, pod.spec.containers[0])
        pod.spec.scheduling_gates = None
    began = time.monotonic()
    made = team.core.create_namespaced_pod(team.namespace, pod).metadata
    if secrets:
        warnings = {"field_selector": f"involvedObject.uid={made.uid},type=Warning", "timeout_seconds": 120}
        next(watch.Watch().stream(team.core.list_namespaced_event, team.namespace, **warnings))
        began = time.monotonic()
        team.core.create_namespaced_secret(team.namespace, secrets.manifest(made.name, made.uid))
    selector = {"field_selector": f"metadata.name={made.name}", "timeout_seconds": 120}
    for change in watch.Watch().stream(team.core.list_namespaced_pod, team.namespace, **selector):
        if any(status.state.terminated for status in change["object"].status.container_statuses or []):
            break
    seconds = time.monotonic() - began
    team.core.delete_namespaced_pod(made.name, team.namespace, body=k8s.V1DeleteOptions())
    return seconds


def pod_seconds(team):
    from podyard.operators import FromConnection
    from podyard.operators.secret_injection import PodSecret
    from tests.operators.task_try import Try

    def operator(script="true", **arguments):
        attempt, began = Try(team.task(script, **arguments)), time.monotonic()
        attempt.run()
        return time.monotonic() - began

    secret = FromConnection("bank", "password")
    shapes = {
        "A bare pod": lambda: bare_pod(team),
        "PodOperator": operator,
        "PodOperator, a secret variable and file": lambda: operator(
            secret_env={"A": secret}, secret_files={"/a": secret}
        ),
        "No gate: after the kubelet has missed a variable's Secret": lambda: bare_pod(team, PodSecret(env={"A": b"x"})),
        "The same for a file's": lambda: bare_pod(team, PodSecret(files={"/a": b"x"})),
    }
    for name, run in shapes.items():
        began = time.process_time()
        wall = statistics.median(run() for _ in range(REPEATS))
        yield name, wall, (time.process_time() - began) / REPEATS


def main():
    from tests.operators.team_namespace import temporary_team

    logging.disable(logging.INFO)
    print("| One pod | Wall seconds | The launcher's CPU seconds |\n|---|---|---|")
    with temporary_team(Stack(clusters.chosen())) as team:
        for name, wall, cpu in pod_seconds(team):
            print(f"| {name} | {wall:.2f} | {cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()
