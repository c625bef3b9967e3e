"""What keeps teams apart inside Airflow's API server."""
