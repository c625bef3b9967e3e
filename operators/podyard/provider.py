"""Describes Podyard to Airflow, through the `apache_airflow_provider` entry point."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "podyard",
        "name": "Podyard",
        "description": "Apache Airflow 3 on Kubernetes for several data teams",
    }
