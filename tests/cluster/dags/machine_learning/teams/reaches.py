"""Each task reaches for something of analytics, which has allowed none of it."""

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Variable, task

with DAG("teams_reaches", schedule=None, default_args={"retries": 0, "queue": "runner"}):

    @task
    def overwrite(run_id=None):
        Variable.set("teams_own", run_id)
        Variable.set("teams_theirs", "overwritten")

    overwrite()
    TriggerDagRunOperator(task_id="trigger", trigger_dag_id="teams_closed")
    ExternalTaskSensor(task_id="watch", external_dag_id="teams_closed", timeout=1)
