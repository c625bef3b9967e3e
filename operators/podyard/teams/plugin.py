from airflow.plugins_manager import AirflowPlugin


class TeamsPlugin(AirflowPlugin):
    name = "podyard_teams"
