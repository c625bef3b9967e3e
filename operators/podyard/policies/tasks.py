from datetime import timedelta
from typing import Any

from podyard import settings
from podyard.compat.operator_arguments import get_argument, set_argument
from podyard.monitoring.alerts import add_alert
from podyard.policies import labels, routing
from podyard.policies.operator_classes import is_a
from podyard.policies.overrides import OverrideRefused, check_executor_config
from podyard.policies.project_image import use_project_image
from podyard.policies.violation import violation
from podyard.projects.dag_team import team_of
from podyard.secrets.guards import guard_callbacks
from podyard.settings import Settings


def apply(task: Any) -> None:
    install, team = settings.current(), team_of(task.dag)
    _refuse_forbidden(task, install)
    _limit_time(task, install)
    if team and task.owner == "airflow":
        task.owner = team
    _check_size(task, install)
    if is_a(task, "KubernetesPodOperator"):
        _adapt_launcher(task)
    use_project_image(task)
    routing.apply(task, team, install)
    add_alert(task)
    guard_callbacks(task)


def _refuse_forbidden(task: Any, install: Settings) -> None:
    for name in install.policies.forbidden_operators:
        if is_a(task, name):
            remedy = "Use another operator; podyard.operators.PodOperator runs any image"
            raise violation(task.dag, "policies.forbiddenOperators", f"the task {task.task_id} is a {name}", remedy)
    try:
        check_executor_config(task.executor_config)
    except OverrideRefused as refusal:
        problem = f"the task {task.task_id} {refusal.problem}"
        raise violation(task.dag, "the isolation of teams", problem, refusal.remedy) from None


def _limit_time(task: Any, install: Settings) -> None:
    ceiling = timedelta(hours=install.policies.max_task_hours)
    task.execution_timeout = min(task.execution_timeout or ceiling, ceiling)


def _check_size(task: Any, install: Settings) -> None:
    size = (task.executor_config or {}).get("size")
    if size is not None and size not in install.tasks.sizes:
        problem = f"the task {task.task_id} asks for the size {size!r}"
        raise violation(task.dag, "tasks.sizes", problem, f"Pick one of {', '.join(install.tasks.sizes)}")


def _adapt_launcher(task: Any) -> None:
    # A triggerer holds the database's URL, so it has no rights over pods.
    if get_argument(task, "deferrable") or getattr(task, "deferrable", False):
        set_argument(task, "deferrable", False)
    if not is_a(task, "PodOperator"):
        from podyard.operators.stock_operator import WatchInsteadOfSleeping

        own = getattr(task, "callbacks", None) or get_argument(task, "callbacks") or []
        own = own if isinstance(own, list) else [own]
        set_argument(task, "callbacks", list(dict.fromkeys([*own, WatchInsteadOfSleeping])))
    # The size is meant for the pod that does the work, not for the task that watches it.
    config = dict(task.executor_config or {})
    if size := config.pop("size", None):
        set_argument(task, "executor_config", config)
        set_argument(task, "labels", (get_argument(task, "labels") or {}) | {labels.SIZE: size})
