"""The `airflow.policy` entry point. Every Airflow process imports it, so a hook imports its code only when called."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from airflow.policies import hookimpl

from podyard.compat import mutation_hook_flag

if TYPE_CHECKING:
    from kubernetes.client import V1Pod

mutation_hook_flag.install()


# These run last, so that limits and hardening also hold for what a site's own policies have done.
@hookimpl(trylast=True)
def dag_policy(dag: Any) -> None:
    from podyard.policies import dags

    dags.apply(dag)


@hookimpl(trylast=True)
def task_policy(task: Any) -> None:
    from podyard.policies import tasks

    tasks.apply(task)


@hookimpl(trylast=True)
def pod_mutation_hook(pod: "V1Pod") -> None:
    from podyard.policies import pods

    pods.pod_mutation_hook(pod)


@hookimpl
def task_instance_mutation_hook(task_instance: Any) -> None:
    from podyard.policies import instances

    instances.apply(task_instance)


# This is a wrapper because Airflow uses only the first result, so a plain hook would replace the site's own.
@hookimpl(wrapper=True)
def get_airflow_context_vars(context: Any) -> Generator[None, dict[str, str], dict[str, str]]:
    from podyard.policies import dags

    return ((yield) or {}) | dags.context_variables(context["dag"])
