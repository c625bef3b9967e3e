"""Tasks that log, return or raise something unusual."""

from airflow.sdk import DAG, task

from podyard.secrets.masking import mask

with DAG("unusual"):

    @task
    def returns_too_much():
        return "x " * (33 << 20)

    @task
    def prints_too_much():
        mask("hidden-word")
        print("hidden-word " * 400_000)

    returns_too_much(), prints_too_much()
