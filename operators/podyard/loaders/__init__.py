"""Loads rows from a source into a destination, exactly once. Nothing in this package imports Airflow."""
