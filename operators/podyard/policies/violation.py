from typing import Any

from airflow.exceptions import AirflowClusterPolicyViolation


def violation(dag: Any, rule: str, problem: str, remedy: str) -> AirflowClusterPolicyViolation:
    return AirflowClusterPolicyViolation(f"{dag.relative_fileloc or dag.fileloc} breaks {rule}: {problem}. {remedy}.")
