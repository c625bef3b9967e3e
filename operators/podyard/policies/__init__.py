"""Airflow's cluster policies: the rules that apply to every DAG, task and pod."""
