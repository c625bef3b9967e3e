"""The page in a real API server under a sub-path, with Airflow's login, and in a browser."""

import json
import os
import random
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from podyard.hub.records import routes
from tests.api_server.server import ApiServer, serve
from tests.cluster.conftest import QUIET_BROWSER
from tests.monitoring.samples import record
from tools.stack.shell import wait_for
from tools.stack.tools import program

pytestmark = pytest.mark.timeout(600)

PAGE = "/podyard/monitoring"
MARKUP = '</title></svg><img src=x><script>document.title="ran"</script>{{ 7 * 7 }}'
HUB_ON_LOOPBACK = """
import pathlib, httpx
from podyard.hub_client import client
client.TOKEN = pathlib.Path(__file__)
client.connect = lambda: httpx.Client(base_url="http://127.0.0.1:%d", trust_env=False, timeout=60)
"""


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
    environment = ApiServer.environment
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ApiServer, "environment", lambda *arguments: environment(*arguments) | options)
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
