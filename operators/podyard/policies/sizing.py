from kubernetes import client as k8s
from kubernetes.utils import parse_quantity

from podyard.policies import labels
from podyard.policies.hardening import containers_of, fill
from podyard.settings.tasks import Size


def apply(pod: k8s.V1Pod, sizes: dict[str, Size]) -> None:
    """Give the main container its size, but for each resource that the author has named."""
    name = pod.metadata.labels.get(labels.SIZE, "small")
    if name not in sizes:
        raise ValueError(f"There is no size {name!r} in tasks.sizes. Pick one of {', '.join(sizes)}.")
    size, spec = sizes[name], pod.spec
    fill(spec.containers[0], resources=k8s.V1ResourceRequirements())
    own = spec.containers[0].resources
    named = {*(own.requests or ()), *(own.limits or ())}
    own.requests = {key: str(value) for key, value in size.requests.items() if key not in named} | (own.requests or {})
    own.limits = {key: str(value) for key, value in size.limits.items() if key not in named} | (own.limits or {})
    for container in containers_of(spec):
        _cover_memory_request(container, str(sizes["small"].limits.get("memory", 0)))

    spec.node_selector = size.node_selector | (spec.node_selector or {})
    tolerations = spec.tolerations or []
    wanted = [k8s.V1Toleration.from_dict(toleration) for toleration in size.tolerations]
    spec.tolerations = [*tolerations, *(toleration for toleration in wanted if toleration not in tolerations)]


def _cover_memory_request(container: k8s.V1Container, default_limit: str) -> None:
    """The namespace's default limit would make a pod that requests more than it invalid."""
    resources = container.resources
    request = resources and (resources.requests or {}).get("memory")
    if request and "memory" not in (resources.limits or {}):
        resources.limits = (resources.limits or {}) | {"memory": max(request, default_limit, key=parse_quantity)}
