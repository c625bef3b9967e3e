"""Runs tasks under Airflow's real supervisor, with no cluster. A fake API server records all that they send."""

import email
import email.policy
import json
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[2]
TEAM = "data_engineering"

# What the chart sets in a team's pods.
PODYARD = {
    "AIRFLOW__WORKERS__SECRETS_BACKEND": "podyard.secrets.backend.PodyardBackend",
    "AIRFLOW__LOGGING__SECRET_MASK_ADAPTER": "podyard.secrets.masking.adapter",
    "AIRFLOW__LOGGING__MIN_LENGTH_MASKED_SECRET": "4",
    "AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS": "tests.secrets.task_logging.LOGGING",
    "AIRFLOW__CORE__XCOM_BACKEND": "podyard.secrets.xcom.SecretFreeXCom",
    "AIRFLOW__EMAIL__EMAIL_BACKEND": "podyard.secrets.mail.send",
}


def with_podyard(vault=None):
    if vault is None:
        return PODYARD
    store = {"url": vault.url, "caCert": vault.ca_file.read_text(), "auth": "approle"}
    settings = json.dumps({"secrets": {"vault": store, "retrySeconds": 0}})
    return PODYARD | vault.approle(f"podyard-{TEAM}") | {"PODYARD_SETTINGS": settings}


def with_stock(vault):
    role = vault.approle(f"podyard-{TEAM}")
    options = {f"{kind}_path": [f"{kind}/{TEAM}", kind] for kind in ("connections", "variables")}
    options |= {"url": vault.url, "verify": str(vault.ca_file), "config_path": None, "auth_type": "approle"}
    options |= {"role_id": role["VAULT_ROLE_ID"], "secret_id": role["VAULT_SECRET_ID"]}
    return {
        "AIRFLOW__WORKERS__SECRETS_BACKEND": "airflow.providers.hashicorp.secrets.vault.VaultBackend",
        "AIRFLOW__WORKERS__SECRETS_BACKEND_KWARGS": json.dumps(options),
    }


@dataclass
class Outcome:
    logs: dict = field(default_factory=dict)
    states: dict = field(default_factory=dict)
    xcoms: dict = field(default_factory=dict)
    rendered: dict = field(default_factory=dict)
    ever_rendered: list = field(default_factory=list)
    variables_set: dict = field(default_factory=dict)
    mails: list = field(default_factory=list)
    pod_log: str = ""

    def places(self):
        def lines(values):
            return "\n".join(json.dumps(value) for value in values)

        return {
            "task log": "\n".join(self.logs.values()),
            "pod log": self.pod_log,
            "rendered fields": lines(arg for fields in self.rendered.values() for arg in fields["op_args"]),
            "XCom": lines(self.xcoms.values()),
            "callback": lines(self.variables_set.values()),
            "failure mail": lines(self.mails),
        }


def run_tasks(folder, dag_file, dag_id, task_ids, environment, database=None):
    """`database` maps paths such as `variables/name` to a reply, or to an HTTP status."""
    from aiosmtpd.controller import Controller

    from tools.servers.running import free_port, web_server

    outcome = Outcome()

    async def keep_mail(_server, _session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        outcome.mails.append(f"{message['Subject']}\n{message.get_body().get_content()}")
        return "250 OK"

    mailbox = SimpleNamespace(handle_DATA=keep_mail)
    smtp = Controller(mailbox, "127.0.0.1", free_port(), ready_timeout=60, server_hostname="localhost")
    bundle = {"classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "name": TEAM}
    environment = environment | {
        "PATH": os.defpath,
        "HOME": str(folder),
        "PODYARD_TEAM": TEAM,
        "AIRFLOW_HOME": str(folder),
        "AIRFLOW_CONN_SMTP_DEFAULT": f"smtp://127.0.0.1:{smtp.port}?disable_tls=true&disable_ssl=true",
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(
            [bundle | {"kwargs": {"path": str(dag_file.parents[2])}}]
        ),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "200",
        "AIRFLOW__WORKERS__EXECUTION_API_RETRIES": "1",
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
    }
    smtp.start()
    try:
        with web_server(_api_server(outcome, dag_id, task_ids, database or {}), "127.0.0.1", 0) as url:
            path = dag_file.relative_to(dag_file.parents[2])
            command = [sys.executable, "-m", __name__, path, dag_id, *task_ids]
            environment["AIRFLOW__CORE__EXECUTION_API_SERVER_URL"] = url
            ran = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=600)
    finally:
        smtp.stop()
    outcome.pod_log = ran.stdout + ran.stderr
    assert ran.returncode == 0, outcome.pod_log[-3000:]
    outcome.logs = {task_id: (folder / "logs" / task_id).read_text() for task_id in task_ids}
    return outcome


def _api_server(outcome, dag_id, task_ids, database):
    timestamp = "2026-01-01T00:00:00Z"
    run = dict.fromkeys(
        ["logical_date", "data_interval_start", "data_interval_end", "run_after", "start_date"], timestamp
    )
    run |= {"dag_id": dag_id, "run_id": "run", "run_type": "manual", "state": "running", "consumed_asset_events": []}
    run |= {"end_date": None, "partition_key": None}

    def answer(method, path, body):
        match method, path.split("/"):
            case "GET", _:
                return database.get(path, 404)
            case _, ["task-instances", _, "run"]:
                return {"dag_run": run, "max_tries": 0}
            case _, ["task-instances", number, "rtif"]:
                outcome.rendered[task_ids[uuid.UUID(number).int]] = body
                outcome.ever_rendered.append(body)
            case _, ["task-instances", number, "state"]:
                outcome.states[task_ids[uuid.UUID(number).int]] = body["state"]
            case _, ["xcoms", _, _, task_id, _]:
                outcome.xcoms[task_id] = body
            case _, ["variables", key]:
                outcome.variables_set[key] = body
        return {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
            reply = answer(self.command, self.path.partition("?")[0].strip("/"), body)
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"detail": {}} if isinstance(reply, int) else reply).encode())

        do_PUT = do_POST = do_PATCH = do_GET

        def log_message(self, *_):
            pass

    return Handler


def _supervise(dag_path, dag_id, *task_ids):
    """Each supervisor is a fork of one process that has started as a task's pod does."""
    from podyard.compat.task_supervisor import supervise_task
    from podyard.execution import task_pod

    task_pod.prepare()
    for number, task_id in enumerate(task_ids):
        if os.fork() == 0:
            ids = {"id": uuid.UUID(int=number), "dag_version_id": uuid.UUID(int=0)}
            instance = ids | {"task_id": task_id, "dag_id": dag_id, "run_id": "run", "try_number": 1}
            place = {"bundle_info": {"name": TEAM}, "dag_rel_path": dag_path, "log_path": task_id}
            sys.exit(supervise_task(place | {"ti": instance, "token": "token", "sentry_integration": ""}))
        assert os.wait()[1] == 0


if __name__ == "__main__":
    _supervise(*sys.argv[1:])
