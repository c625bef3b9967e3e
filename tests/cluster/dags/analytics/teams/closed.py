from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("teams_closed", schedule=None):
    EmptyOperator(task_id="nothing")
