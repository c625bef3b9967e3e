"""The part of the cluster's `dag_policy` that holds a DAG to the layout of `dags/`."""

from pathlib import PurePath
from typing import TYPE_CHECKING

from airflow.exceptions import AirflowClusterPolicyViolation

from podyard import settings
from podyard.projects.dag_team import team_of

if TYPE_CHECKING:
    from airflow.sdk import DAG


def refuse_misplaced(dag: "DAG") -> None:
    file, team = dag.relative_fileloc, team_of(dag)
    if file is None or PurePath(file).is_absolute():
        return  # Parsed outside any bundle, as by a unit test.
    teams = [each.name for each in settings.current().teams]
    if team is None:
        raise AirflowClusterPolicyViolation(
            f"{file} defines the DAG {dag.dag_id}, but {PurePath(file).parts[0]} is no team's folder, and shared code "
            f"may define no DAG. Move it to the folder of one of the chart's `teams`: {', '.join(teams)}"
        )
    # Ids are global, and a DAG's id names its Variable, so no team may take one from another's range.
    if (prefix := dag.dag_id.partition("__")[0]) != team and prefix in teams and "__" in dag.dag_id:
        raise AirflowClusterPolicyViolation(
            f"{file} defines the DAG {dag.dag_id}, but ids that begin with {prefix}__ are that team's. Rename it"
        )
