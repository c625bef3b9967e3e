"""Exact, exactly-once loads from any source, in any format, to any destination. Nothing here imports Airflow."""
