"""Cluster policies, registered through the `airflow.policy` entry point.

Every Airflow process imports `hooks`, so each hook imports its work only when it is called.
"""
