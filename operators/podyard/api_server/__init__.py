"""The code that runs inside Airflow's API server: login, team rules, task logs, pages and metrics."""
