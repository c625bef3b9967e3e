from airflow.plugins_manager import AirflowPlugin


class MonitoringPlugin(AirflowPlugin):
    name = "podyard_monitoring"
