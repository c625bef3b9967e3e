import time

from airflow.sdk import DAG, Connection, Variable, task

with DAG("reads"):

    @task(queue="runner")
    def read():
        return Connection.get("stored").password[::-1]

    read()

with DAG("counts"):

    @task(queue="runner")
    def count():
        """Keeps writing an encrypted row, and checks that no write is lost."""
        number = 0
        while not Variable.get("enough", default=None):
            Variable.set("count", str(number := number + 1))
            time.sleep(1)
            assert Variable.get("count") == str(number)
        return number

    count()
