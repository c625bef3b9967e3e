"""Chooses the nodes that a task pod, or a pod that a task launches, may run on."""

from kubernetes import client as k8s

from podyard.policies.hardening import set_defaults
from podyard.settings.placement import Placement
from podyard.settings.tasks import Size


def apply(spec: k8s.V1PodSpec, size: Size, placement: Placement) -> None:
    """Adds what the size and `placement` set. Where they conflict the author wins, and then the size."""
    spec.node_selector = placement.node_selector | size.node_selector | (spec.node_selector or {})
    tolerations = list(spec.tolerations or [])
    for toleration in map(k8s.V1Toleration.from_dict, [*size.tolerations, *placement.tolerations]):
        if toleration not in tolerations:
            tolerations.append(toleration)
    spec.tolerations = tolerations
    if placement.affinity:
        set_defaults(spec, affinity=k8s.V1Affinity())
        affinity = k8s.V1Affinity.from_dict(placement.affinity)
        set_defaults(spec.affinity, **{kind: getattr(affinity, kind) for kind in affinity.attribute_map})
