"""Tasks that return what the compat modules give inside a real task process."""

import asyncio
import json

from airflow.sdk import DAG, Variable, task

from podyard.compat import supervisor_comms


def attempt(read):
    try:
        return read()
    except Exception as error:
        return type(error).__name__


with DAG("probes"):

    @task
    def requests():
        names = ("plain", "absent", "failing", "theirs")
        found = {name: attempt(lambda name=name: supervisor_comms.get_variable(name)) for name in names}
        return found | {"connection": json.loads(supervisor_comms.get_connection_json("bank"))}

    @task
    def search_path():
        Variable.set("plain", "new")
        asyncio.run(Variable.aset("plain", "new"))
        return {
            "get": [attempt(lambda name=name: Variable.get(name, "default")) for name in ("plain", "failing")],
            "aget": [
                attempt(lambda name=name: asyncio.run(Variable.aget(name, "default"))) for name in ("plain", "failing")
            ],
        }

    requests(), search_path()
