"""`make_pipeline`: a DAG whose id, owner, identity and schedule follow from where its file lies."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pendulum
from airflow.sdk import DAG

from podyard import settings
from podyard.authoring.project import Project


@dataclass(frozen=True)
class PipelineContext:
    team: str
    project_base: str
    project_id: str | None
    environment: str
    image: str
    impersonation_chain: str | list[str] | None


def make_pipeline(
    fn: Callable[[PipelineContext], object],
    schedule: Any = None,
    default_args: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    **dag_kwargs: Any,
) -> DAG:
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    file = frame.f_code.co_filename
    project, install = Project.of(file), settings.current()
    config = project.config(install.environment)
    image = config.image or install.images.reference("airflow")
    context = PipelineContext(project.team, project.name, config.project_id, install.environment, image, None)
    defaults = {"dag_id": project.dag_id(file, name), "start_date": pendulum.datetime(2022, 1, 1), "catchup": False}
    arguments = {"owner": config.owner or project.team, **(default_args or {})}
    dag = DAG(schedule=schedule, default_args=arguments, user_defined_macros=arguments, **(defaults | dag_kwargs))
    dag.fileloc = file
    with dag:
        fn(context)
    return dag
