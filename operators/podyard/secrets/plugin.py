"""Registers the listener that masks secrets in a task's process."""

from airflow.plugins_manager import AirflowPlugin

from podyard.secrets import listener


class SecretsPlugin(AirflowPlugin):
    name = "podyard_secrets"
    listeners = [listener]
