"""Failure alerts from a real run, to a webhook and an SMTP server on loopback."""

import email
import email.policy
import json
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

from tests.authoring.support import podyard, write
from tools.servers.running import free_port, web_server

DAG = """
    from airflow.sdk import task
    from podyard import make_pipeline

    def own(context):
        print("own callback of", context["ti"].task_id)
        raise RuntimeError("and it is broken")

    def pipeline(context):
        @task(on_failure_callback=own)
        def fails():
            raise ValueError(f"<!channel> <b>``` {context.secret('token')} " + "x" * 5000)

        @task
        def recovers(ti=None):
            assert ti.try_number == 2

        @task(retries=0)
        def unheard():
            raise ValueError("the webhook refuses this one")

        fails(), recovers(), unheard()

    make_pipeline(pipeline, default_args={"retries": 1})
"""
VALUES = "teams: [{name: other}, {name: analytics, alerts: {slackConnection: slack, emails: [team@company.example]}}]"


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    posts, mails = [], []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(500 if "unheard" in posts[-1] else 200)
            self.end_headers()

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    folder = write(tmp_path_factory.mktemp("alerts"), {"dags/analytics/sales/daily.py": DAG, "values.yaml": VALUES})
    smtp = Controller(Mailbox(), "127.0.0.1", free_port(), ready_timeout=60, server_hostname="localhost")
    smtp.start()
    plain = {"disable_ssl": True, "disable_tls": True, "from_email": "airflow@company.example"}
    try:
        with web_server(Webhook, "127.0.0.1", 0) as url:
            done = podyard(
                *("run", "analytics__sales__daily", "-f", "values.yaml", "--alerts", "--retries", "--json"),
                cwd=folder,
                AIRFLOW_VAR_TOKEN="hush&hush-1234",
                AIRFLOW_CONN_SLACK=json.dumps({"conn_type": "http", "password": f"{url}/services/webhook-key"}),
                AIRFLOW_CONN_SMTP_DEFAULT=json.dumps(
                    {"conn_type": "smtp", "host": "127.0.0.1", "port": smtp.port, "extra": plain}
                ),
            )
    finally:
        smtp.stop()
    assert done.returncode == 1, done.stderr
    by_task = {mail["Subject"].split()[1].rpartition(".")[2]: mail for mail in mails}
    tasks = json.loads(done.stdout)["tasks"]
    return SimpleNamespace(posts=sorted(posts), mails=mails, by_task=by_task, tasks=tasks, log=done.stderr)


def test_each_channel_is_alerted_once_for_a_final_failure_and_never_for_a_retry(sent):
    assert sent.tasks["recovers"]["state"] == "success"
    assert [post.split()[1] for post in sent.posts] == [f"analytics__sales__daily.{t}" for t in ("fails", "unheard")]
    assert (len(sent.mails), set(sent.by_task)) == (2, {"fails", "unheard"})
    assert sent.by_task["fails"]["To"] == "team@company.example"


def test_the_cause_is_masked_cut_short_and_stays_text(sent):
    for text in (sent.posts[0], sent.by_task["fails"].get_body().get_content()):
        assert "ValueError: &lt;!channel&gt; &lt;b&gt;" in text
        assert ("***" in text, "hush" in text, len(text) < 2500) == (True, False, True)
    assert sent.posts[0].count("```") == 2


def test_the_link_leads_to_the_log_of_the_last_try(sent):
    for text in (sent.posts[0], sent.by_task["fails"].get_body().get_content()):
        assert "/dags/analytics__sales__daily/runs/manual__" in text
        assert "/tasks/fails?try_number=2" in text


def test_an_authors_own_callback_runs_and_its_fault_stops_no_alert(sent):
    assert "own callback of fails" in sent.log
    assert "fails" in sent.by_task


def test_a_failing_webhook_is_logged_without_its_url_and_the_mail_still_goes(sent):
    assert "The alert by Slack was not sent: ConnectionError: the webhook answered 500" in sent.log
    assert ("webhook-key" in sent.log, "unheard" in sent.by_task) == (False, True)
