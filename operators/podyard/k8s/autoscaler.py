"""Reads from events whether cluster-autoscaler or Karpenter may bring a node for an unschedulable pod."""

import re

from kubernetes.client import CoreV1Api, CoreV1Event, V1Pod

from podyard.k8s.api_calls import API_ERRORS, is_retryable, list_events

_ADDING_A_NODE = ("TriggeredScaleUp", "Nominated")
_TEMPORARY_REFUSAL = re.compile(r"(size|limit) reached|backoff|not ready for scale-up|exceed\w* limits")


def may_get_node(client: CoreV1Api, pod: V1Pod) -> bool:
    namespace = pod.metadata.namespace
    try:
        events = list_events(client, namespace, f"involvedObject.uid={pod.metadata.uid}")
        if any(event.reason in _ADDING_A_NODE for event in events):
            return True
        if refusals := [event for event in events if _is_refusal(event)]:
            return bool(_TEMPORARY_REFUSAL.search(refusals[-1].message or ""))
        # cluster-autoscaler gives no event to a pod that fits on a node which it is already adding for another pod,
        # and Karpenter drops events in a burst. An event on any pod shows that the cluster has an autoscaler.
        return any(list_events(client, namespace, f"reason={reason}") for reason in _ADDING_A_NODE)
    except API_ERRORS as error:
        return is_retryable(error)


def _is_refusal(event: CoreV1Event) -> bool:
    source = event.reporting_component or (event.source and event.source.component)
    return bool(event.reason == "NotTriggerScaleUp" or (event.reason, source) == ("FailedScheduling", "karpenter"))
