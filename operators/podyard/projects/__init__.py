"""The layout of `dags/`, each project's `config.yml`, and the build. This package does not import Airflow."""
