"""One run for tests/cluster/test_loaders.py. Its conf names the tables, so that every test session starts afresh."""

from podyard import make_pipeline
from podyard.operators import CsvLoader, FromSecret, Var


def pipeline(context):
    def into(name):
        return {"table": "{{ dag_run.conf.get('prefix') }}_" + name, "destination_conn_id": "warehouse"}

    CsvLoader.split(2, task_id="split", path="data/*.csv", **into("split"))
    CsvLoader(task_id="locked", path=Var("archive"), archive_password=FromSecret("zip_password"), **into("locked"))
    CsvLoader(task_id="bad", path="bad.csv", columns={"amount": "decimal"}, **into("bad"))
    CsvLoader(task_id="absent", path="absent/*.csv", if_no_input="skip", **into("absent"))
    CsvLoader(task_id="fleeting", path="data/*.csv", destination="/tmp/lake")


make_pipeline(pipeline, default_args={"retries": 2, "retry_delay": 1}, max_active_tasks=2)
