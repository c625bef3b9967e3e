"""This DAG has its own file, because KubernetesPodOperator's imports would show in the reports of patched.py."""

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG

from podyard import settings


def report(context, _result):
    context["ti"].xcom_push("pod_manager", type(context["task"].pod_manager).__name__)


with DAG("patched_stock_operator"):
    image = settings.current().images.reference("loader")
    KubernetesPodOperator(task_id="stock", image=image, cmds=["true"], post_execute=report)
