"""Leaves each kind of record that Airflow stores for a run: XComs, mapped tasks, a retry and a failure."""

from airflow.sdk import DAG, Connection, Variable, task

with DAG("history", default_args={"queue": "runner", "retry_delay": 0}):

    @task
    def cities(ti):
        print("first edition: Привет, Bergen")
        ti.xcom_push("details", {"population": 291_940, "names": ["Bergen", "Бергенъ"], "capital": None})
        return ["Bergen", "Oslo"]

    @task
    def greet(city):
        return f"Hello, {city}"

    @task(retries=1)
    def retried(ti):
        print(f"This is try {ti.try_number}")
        if ti.try_number == 1:
            raise RuntimeError("The first try fails")

    @task
    def failing():
        raise ValueError("This task always fails")

    greet.expand(city=cities())
    retried()
    failing()

with DAG("stored_secrets"):

    @task
    def read():
        """Reversed, because a task may not return a secret."""
        return [Connection.get("stored").password[::-1], Variable.get("stored")]

    read()
