"""Gives a task the image of its project, if the project has one."""

import copy
from functools import lru_cache
from pathlib import Path
from typing import Any

from podyard.compat.operator_arguments import set_argument
from podyard.projects.images import BUILD_FILE, project_image


@lru_cache(maxsize=1)
def _image_of(dag_file: str) -> str | None:
    above = Path(dag_file).parents
    for project, root in zip(above, above[2:], strict=False):
        if (root / BUILD_FILE).is_file():
            return project_image(project)
    return None


def use_project_image(task: Any) -> None:
    """Keeps an image that the task names itself."""
    image = _image_of(task.dag.fileloc)
    if not image:
        return
    from kubernetes.client import V1Container, V1Pod, V1PodSpec

    # Tasks often share one config, through `default_args`.
    config = copy.deepcopy(task.executor_config or {})
    pod = config.setdefault("pod_override", V1Pod())
    pod.spec = pod.spec or V1PodSpec(containers=[])
    pod.spec.containers = pod.spec.containers or [V1Container(name="base")]
    pod.spec.containers[0].image = pod.spec.containers[0].image or image
    set_argument(task, "executor_config", config)
