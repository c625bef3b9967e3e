from airflow.sdk import DAG, Asset, task

with DAG("teams_emits_unwanted", schedule=None):

    @task(outlets=[Asset("teams_signal")])
    def emit():
        pass

    emit()
