"""The name of the pool that Airflow gives to each task of a team that names no pool.

Relies on `Pool.get_default_team_pool_name`. Airflow assigns the pool when it parses a DAG, and never schedules a task
whose pool is missing. Only `airflow teams sync` creates it, but that command does not take the teams from Podyard's
settings, and `podyard check` needs the name in a process that does not import Airflow.
"""


def default_pool_of(team: str) -> str:
    return f"default_pool_{team}"
