from datetime import timedelta

from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import DAG, BaseOperator


class Defers(BaseOperator):
    def execute(self, context):
        print("before the trigger")
        self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=3)), method_name="resume")

    def resume(self, context, event):
        print("after the trigger")


with DAG("defers"):
    Defers(task_id="wait", queue="runner")
