"""Two steps of KubernetesPodOperator's `execute`, for a subclass that replaces that method.

Relies on its private methods `_set_name` and `_read_pod_events`. Copies of them would let `name` and
`log_events_on_failure` drift from the stock operator's behaviour.
"""

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from kubernetes.client import V1Pod


def normalize_pod_name(name: str | None) -> str | None:
    return KubernetesPodOperator._set_name(name)


def log_pod_events(operator: KubernetesPodOperator, pod: V1Pod) -> None:
    """Logs a failure to read the events, and does not raise it."""
    operator._read_pod_events(pod, reraise=False)
