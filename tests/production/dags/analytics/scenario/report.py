from airflow.sdk import DAG, task

with DAG("report"):
    task(task_id="write", queue="runner")(lambda: print("the report"))()
