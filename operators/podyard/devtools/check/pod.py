"""The pod that would do a task's work, after the cluster's pod hooks."""

import os
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator
from kubernetes import client as k8s

from podyard import settings
from podyard.compat import dag_loading
from podyard.devtools.check.templates import Renderer
from podyard.policies import labels
from podyard.policies.routing import RUNNER_EXECUTOR


def pod_for(task: Any, team: str, renderer: Renderer) -> dict[str, Any]:
    """Or a `note` that says why there is none to show."""
    if task.is_mapped and issubclass(task.operator_class, KubernetesPodOperator):
        return {"note": f"{task.task_id} is mapped, so its pods depend on the run"}
    try:
        if isinstance(task, KubernetesPodOperator):
            pod = _launched(task, team, renderer)
        elif task.executor == RUNNER_EXECUTOR:
            return {"note": f"{task.task_id} runs on the warm runner of {team}, in no pod of its own"}
        else:
            pod = _own(task, team)
    except ValueError as refusal:
        return {"note": f"the pod would be refused: {refusal}"}
    shown: dict[str, Any] = k8s.ApiClient().sanitize_for_serialization(pod)
    return shown


def _launched(task: KubernetesPodOperator, team: str, renderer: Renderer) -> k8s.V1Pod:
    os.environ[settings.TEAM_VARIABLE] = team
    # What needs a real run stays a template.
    with suppress(Exception):
        task.render_template_fields(renderer.context_of(task), renderer.environment)
    task.namespace = task.namespace or settings.current().team_namespace(team)
    return task.build_pod_request_obj(dry_run=True)


def _own(task: Any, team: str) -> k8s.V1Pod:
    """Less the command, variables and mounts that the chart gives every task pod."""
    install, config = settings.current(), task.executor_config or {}
    marks = {labels.PROJECT: labels.project_of(PurePath(task.dag.relative_fileloc)), labels.SIZE: config.get("size")}
    base = k8s.V1Pod(
        api_version="v1",
        kind="Pod",
        metadata=k8s.V1ObjectMeta(
            namespace=install.team_namespace(team), labels={name: value for name, value in marks.items() if value}
        ),
        spec=k8s.V1PodSpec(containers=[k8s.V1Container(name="base", image=install.images.reference("airflow"))]),
    )
    pod = PodGenerator.reconcile_pods(base, config.get("pod_override"))
    dag_loading.apply_policy("pod_mutation_hook", pod)
    return pod
