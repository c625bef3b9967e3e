from typing import Any

from podyard import settings
from podyard.policies.labels import project_of
from podyard.policies.placement import refuse_misplaced
from podyard.policies.violation import violation
from podyard.projects.dag_team import team_of


def apply(dag: Any) -> None:
    rules = settings.current().policies
    refuse_misplaced(dag)
    if team := team_of(dag):
        dag.tags = {*dag.tags, team}
    for prefix in rules.required_tags:
        if not any(tag.startswith(prefix) for tag in dag.tags):
            problem = f"the DAG {dag.dag_id} has no tag that begins with {prefix!r}"
            raise violation(dag, "policies.requiredTags", problem, "Add one to its `tags`, or to those in config.yml")
    dag.max_active_runs = min(dag.max_active_runs, rules.max_active_runs)


def context_variables(dag: Any) -> dict[str, str]:
    return {
        "team": settings.own_team() or team_of(dag) or "",
        "project": project_of(dag.relative_fileloc or ""),
        "environment": settings.current().environment,
    }
