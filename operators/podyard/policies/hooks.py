from typing import TYPE_CHECKING, Any

from airflow.policies import hookimpl

if TYPE_CHECKING:
    from kubernetes.client import V1Pod


@hookimpl
def task_policy(task: Any) -> None:
    from airflow.exceptions import AirflowClusterPolicyViolation

    from podyard.policies.overrides import OverrideRefused, check_executor_config

    try:
        check_executor_config(task.executor_config)
    except OverrideRefused as refusal:
        raise AirflowClusterPolicyViolation(f"Task {task.task_id}: {refusal}") from None


# Last, so that it also hardens what a site's own hook has added.
@hookimpl(trylast=True)
def pod_mutation_hook(pod: "V1Pod") -> None:
    from podyard.policies import pods

    pods.pod_mutation_hook(pod)
