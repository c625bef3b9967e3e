"""The Monitoring page, alerts and the log page in a real API server under a sub-path, and in a browser."""

import json
import os
import random
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from podyard.hub import storage
from podyard.hub.logs import store as log_store
from podyard.hub.records import routes
from tests.api_server import server as servers
from tests.api_server.server import ApiServer, serve
from tests.cluster.conftest import QUIET_BROWSER
from tests.monitoring.samples import record
from tests.monitoring.workloads import HUB_ON_LOOPBACK, run_in_team_pod, start_scheduler
from tools.servers.running import web_server
from tools.stack.shell import wait_for
from tools.stack.tools import program

pytestmark = pytest.mark.timeout(600)

PAGE = "/podyard/monitoring"
MARKUP = '</title></svg><img src=x><script>document.title="ran"</script>{{ 7 * 7 }}'
TROUBLED = "sales/alerts/troubled.py"


def month_of_loads():
    """Steady, until the last one brings few rows and many nulls."""
    chance = random.Random(3)
    for day in range(30):
        rows = 3100 if day == 29 else chance.randint(40_000, 52_000)
        spread = {"p1": 4.5, "p25": 39, "p50": chance.randint(80, 99), "p75": 210, "p99": 1480}
        amount = {"nulls": rows // (3 if day == 29 else 90), "outliers": chance.randint(20, 60), "percentiles": spread}
        columns = [{"name": "order_id", "type": "string", "nulls": 0}, {"name": "amount", "type": "decimal", **amount}]
        used = {"seconds": 9, "queue_seconds": 0.3, "cpu_seconds": 4, "read_bytes": 3e7, "written_bytes": 6e7}
        yield record(
            **{"dag_id": "sales_main", "task_id": "work", "run_id": f"day_{day + 1}", "peak_memory_bytes": 2e8},
            **{name: usual * chance.uniform(0.7, 1.3) * rows / 45_000 for name, usual in used.items()},
            ended=time.time() - (30 - day) * 86400,
            fields={"path": f"exports/orders-{day + 1}.csv"},
            profiles=[{"table": "warehouse/orders", "rows": rows, "columns": columns}],
        )


@pytest.fixture(scope="module")
def server(hub, tmp_path_factory):
    hub.call_as(None)
    routes.store().add("sales", list(month_of_loads()))
    marked = {"table": MARKUP, "rows": 1, "columns": [{"name": MARKUP, "type": MARKUP, "nulls": 0}]}
    texts = {"run_id": MARKUP, "error": MARKUP, "fields": {MARKUP: MARKUP}, "reads": [MARKUP], "profiles": [marked]}
    routes.store().add("sales", [record(dag_id="sales_next", task_id=MARKUP, **texts)])
    routes.store().add("risk", [record(dag_id="risk_closed"), record(dag_id="sales_main", task_id="forged")])
    folder = tmp_path_factory.mktemp("server")
    (folder / "plugins").mkdir()
    (folder / "plugins/hub_on_loopback.py").write_text(HUB_ON_LOOPBACK % hub.port)
    options = {"AIRFLOW__CORE__PLUGINS_FOLDER": str(folder / "plugins"), "AIRFLOW__LOGGING__JSON_LOGS": "true"}
    options["AIRFLOW__API__AUTO_REFRESH_INTERVAL"] = "1"
    stock_environment = ApiServer.environment

    def environment(*arguments):
        variables = stock_environment(*arguments)
        settings = json.loads(variables["PODYARD_SETTINGS"])
        settings["teams"][0]["alerts"] = {"slackConnection": "sales_slack"}
        return variables | options | {"PODYARD_SETTINGS": json.dumps(settings)}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ApiServer, "environment", environment)
        patch.setitem(servers.FILES, TROUBLED, (Path(__file__).parent / "dags" / TROUBLED).read_text())
        with serve(folder) as served:
            yield served


@pytest.fixture(scope="module")
def page(server):
    server.person("sales:viewer")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1360, "height": 860})
        page.set_default_timeout(120_000)
        token = server.token("sales:viewer").json()["access_token"]
        page.context.add_cookies([{"name": "_token", "value": token, "domain": "127.0.0.1", "path": "/airflow"}])
        yield page


def test_nothing_shows_without_a_login(server):
    for path in ("/", "/?dag=sales_main&task=work", "/records?dag=sales_main&task=work"):
        assert server.http(PAGE).get(path).status_code == 401


def test_the_api_server_logs_a_request_as_json_when_asked(server):
    server.http(PAGE).get("/logged")

    def logged():
        return [line for line in (server.folder / "api.log").read_text().splitlines() if f"{PAGE}/logged" in line]

    assert json.loads(wait_for("the log's line", logged)[0])["status_code"] == 404


def test_a_member_sees_the_own_teams_tasks_and_no_others(server):
    member = server.person("sales:viewer")
    overview = member.get(f"{server.url}{PAGE}/").text
    assert [word in overview for word in ("sales_main", "risk_closed", "forged")] == [True, False, False]
    assert "risk_closed" in server.person().get(f"{server.url}{PAGE}/").text
    for path in ("/?dag=risk_closed&task=task", "/records?dag=risk_closed&task=task", "/?dag=none&task=task"):
        assert member.get(f"{server.url}{PAGE}{path}").status_code == 403
    assert member.get(f"{server.url}{PAGE}/records?dag=sales_main&task=forged").json() == []


def test_the_ui_leads_to_plots_that_show_the_drift(server, page):
    page.goto(f"{server.url}/plugin/monitoring-nav")
    frame = page.frame_locator("iframe")
    frame.locator("tr", has_text="drifted").get_by_role("link", name="work").click()
    frame.get_by_text("column amount is 33.3% null, where 1.1% is usual").first.wait_for()
    rows = frame.locator("figure", has_text="Rows")
    expect(rows.locator("rect")).to_have_count(30, timeout=60_000)
    heights = [bar.bounding_box()["height"] for bar in (rows.locator("rect.bad"), rows.locator("rect").first)]
    assert heights[0] < heights[1] / 10
    if file := os.environ.get("SCREENSHOT"):
        page.screenshot(path=file)


def test_a_dag_has_a_tab_with_its_own_tasks(server, page):
    page.goto(f"{server.url}/dags/sales_main/plugin/monitoring-dag")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="work").wait_for()
    assert frame.get_by_role("link").count() == 1


def test_text_from_the_data_stays_text(server, page):
    page.goto(f"{server.url}{PAGE}/?dag=sales_next")
    page.get_by_role("link", name=MARKUP).click()
    page.get_by_text("Rendered fields").click()
    assert page.inner_text("body").count(MARKUP) == 9
    assert (page.locator("img, script").count(), page.title()) == (0, "Monitoring")


def test_a_try_that_only_the_database_knows_of_gets_a_record(server):
    server.sql(
        """UPDATE task_instance SET state = 'failed', try_number = 1, end_date = now(),
        queued_dttm = now() - interval '15 s', start_date = now() - interval '10 s' WHERE dag_id = 'risk_watched'"""
    )
    url = f"{server.url}{PAGE}/records?dag=risk_watched&task=work"
    (found,) = wait_for("the record", lambda: server.person().get(url).json(), interval=1)
    assert (found["state"], found["queue_seconds"], found["seconds"]) == ("failed", 5, 10), json.dumps(found)
    assert "its pod or process died" in found["error"]


@pytest.fixture(scope="module")
def slack_posts(server, hub, tmp_path_factory):
    """Runs the DAG in troubled.py and then its callbacks. The team's webhook is a Connection in the database."""
    posts, folder = [], tmp_path_factory.mktemp("workloads")

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

    def run(kind):
        print(kind, file=scheduler.stdin)
        wait_for(f"the {kind}", lambda: (folder / kind).exists() or scheduler.poll(), 300)
        run_in_team_pod(server, hub, "sales", folder / kind)

    with web_server(Webhook, "127.0.0.1", 0) as url, start_scheduler(server, "sales_troubled", folder) as scheduler:
        slack = {"connection_id": "sales_slack", "conn_type": "http", "password": url, "team_name": "sales"}
        server.person().post("/connections", json=slack).raise_for_status()
        new_run = {"dag_run_id": "late", "logical_date": None}
        server.person().post("/dags/sales_troubled/dagRuns", json=new_run).raise_for_status()
        run("tasks")
        queued = "SELECT 1 FROM callback WHERE position('alert_on_death' IN data::text) > 0"
        wait_for("the alert for the killed task", lambda: server.sql(queued), 300, interval=1)
        run("callbacks")
    return posts


def test_a_killed_task_and_a_missed_deadline_alert_through_a_connection_in_the_database(slack_posts):
    assert sorted(post.splitlines()[0] for post in slack_posts) == [
        "[dev] sales_troubled missed its deadline in run late",
        "[dev] sales_troubled.killed failed in run late",
    ]


def test_a_retry_callback_finds_its_teams_connection_and_variable(server, slack_posts):
    log = server.person().get("/dags/sales_troubled/dagRuns/late/taskInstances/retried/logs/1")
    assert "found sales generic" in log.text


def test_the_log_of_a_deadlines_callback_is_read_from_the_hub(server, slack_posts):
    [(callback,)] = server.sql("SELECT callback_id FROM deadline")
    log = server.person().get(f"{server.url}/ui/dags/sales_troubled/dagRuns/late/callbacks/{callback}/logs")
    assert "Callback executed successfully" in log.text


@pytest.mark.compat("ui_patches")
def test_the_log_page_follows_a_try_from_the_queue_to_lines_that_arrive_after_its_success(server, page):
    instance, now = server.start("sales_main", "watched"), datetime.now(UTC)
    path = "dag_id=sales_main/run_id=watched/task_id=work/attempt=1.log"
    part, first = storage.root() / log_store.folder("sales", path) / "1-e", b'{"event": "the first line"}\n'
    server.sql("UPDATE task_instance SET state = 'queued', try_number = 1 WHERE id = %s", instance)
    with page.context.browser.new_context(storage_state=page.context.storage_state()) as context:
        context.set_default_timeout(120_000)
        # With a fixed clock, every reply arrives one second after the task's end, however slow the machine is.
        context.clock.set_fixed_time(now)
        watching = context.new_page()
        watching.goto(f"{server.url}/dags/sales_main/runs/watched/tasks/work")
        watching.get_by_text("This try has not started yet").wait_for()

        log_store.write(part, 0, first)
        server.sql("UPDATE task_instance SET state = 'running', hostname = 'pod' WHERE id = %s", instance)
        watching.get_by_text("the first line").wait_for()

        # The old `updated_at` keeps the reader from waiting, so only a later request can bring the lines.
        ended = "UPDATE task_instance SET state = 'success', end_date = %s, updated_at = '2026-01-01' WHERE id = %s"
        with watching.expect_response(
            lambda reply: "/taskInstances/work/-1" in reply.url and "success" in reply.text()
        ):
            server.sql(ended, now - timedelta(seconds=1), instance)
        watching.get_by_text("The end of this log is missing").wait_for()
        log_store.write(part, len(first), b"".join(b'{"event": "line %d."}\n' % n for n in range(300)) + b"\n")
        watching.get_by_text("line 299.").wait_for()
