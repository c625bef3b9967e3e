"""The leaks that need a cluster, and a task that reaches for another team's secret."""

import traceback
from pathlib import Path

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG, task

from podyard import settings
from podyard.operators import FromConnection, FromSecret, PodOperator, RestLoader

FOREIGN_IMAGE = "{{ dag_run.conf.get('foreign_image') }}"

with DAG("canary_pods", default_args={"retries": 0}):
    RestLoader(
        task_id="loader",
        conn_id="canary_api",
        endpoint="rates",
        query={"q": "{{ var.value.canary_plain }}"},
        table="canary",
        destination_conn_id="warehouse",
        on_finish_action="keep_pod",
    )
    PodOperator(
        task_id="foreign_pod",
        image=FOREIGN_IMAGE,
        cmds=["sh", "-c", 'echo "mine: $PASSWORD"; cat /tmp/key; echo; base64 /tmp/key; exit 3'],
        secret_env={"PASSWORD": FromConnection("canary_db", "password")},
        secret_files={"/tmp/key": FromSecret("canary_lines")},
        log_pod_spec_on_failure=True,
        on_finish_action="keep_pod",
    )
    KubernetesPodOperator(
        task_id="stock_pod",
        image=FOREIGN_IMAGE,
        cmds=["false"],
        env_vars={"WORD": "{{ conn.canary_db.password }}"},
    )

    @task(queue="runner")
    def reach():
        import httpx

        from podyard.secrets import SecretError, secret

        outcomes = {}
        for name in ("canary_theirs", "analytics/canary_theirs", "vault:variables/analytics/canary_theirs"):
            try:
                outcomes[name] = secret(name)
            except SecretError as error:
                outcomes[name] = "".join(traceback.format_exception_only(error))
        login = {"role": "podyard-analytics", "jwt": Path("/var/run/secrets/podyard/vault").read_text()}
        url = f"{settings.current().secrets.vault.url}/v1/auth/kubernetes/login"
        return outcomes | {"login": httpx.post(url, json=login, timeout=60).json().get("errors")}

    reach()
