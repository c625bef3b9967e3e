"""The auth manager and the middlewares that keep teams apart inside Airflow's API server."""
