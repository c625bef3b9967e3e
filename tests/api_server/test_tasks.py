"""What a task of sales can do to risk, through the real execution API."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api_server.server import RUN

LATER = "2026-06-01T00:00:00Z"
FOLLOWING = [
    "/dags/{}",
    "/dag-runs/count?dag_id={}",
    f"/dag-runs/{{}}/{RUN}/state",
    f"/dag-runs/{{}}/{RUN}",
    f"/dag-runs/previous?dag_id={{}}&logical_date={LATER}",
]
WATCHING = [
    "/task-instances/count?dag_id={}",
    "/task-instances/states?dag_id={}",
    f"/task-instances/breadcrumbs?dag_id={{}}&run_id={RUN}",
    "/task-instances/previous/{}/work",
]


@pytest.fixture(scope="module")
def sales(server):
    return server.task(server.instance("sales_main"))


@pytest.fixture(scope="module")
def risk(server):
    return server.task(server.instance("risk_closed"))


def refusal(response):
    assert response.status_code == 403, response.text
    return response.json()["detail"]


def variable(server, key):
    found = server.person().get(f"/variables/{key}").json()
    return found["value"], found["team_name"]


def test_a_route_without_a_rule_is_closed(sales):
    assert "no rule" in refusal(sales.post("/something-new"))


@pytest.mark.parametrize("dag_id", ["risk_closed", "risk_watched"])
@pytest.mark.parametrize("path", ["unwanted", f"{RUN}/clear"])
def test_triggering_and_clearing_are_refused_with_the_remedy(server, sales, dag_id, path):
    message = refusal(sales.post(f"/dag-runs/{dag_id}/{path}", json={}))
    assert f"{dag_id} belongs to risk" in message
    assert "triggered_by=['sales']" in message and "triggered-by:sales" in message
    assert server.sql(
        "SELECT clear_number FROM dag_run WHERE dag_id = %s AND run_id IN ('first', 'unwanted')", dag_id
    ) == [(0,)]


@pytest.mark.parametrize("dag_id", ["sales_main", "risk_triggered"])
def test_a_task_triggers_and_clears_its_teams_dag_and_one_that_allows_it(server, sales, dag_id):
    assert sales.post(f"/dag-runs/{dag_id}/wanted", json={"conf": {"day": 1}}).status_code == 204
    assert server.person().get(f"/dags/{dag_id}/dagRuns/wanted").json()["conf"] == {"day": 1}
    assert sales.post(f"/dag-runs/{dag_id}/wanted/clear").status_code == 204


def test_a_missing_dag_gets_airflows_own_answer(sales):
    assert sales.post("/dag-runs/nothing/run", json={}).status_code == 404


@pytest.mark.parametrize("path", FOLLOWING + WATCHING)
def test_states_are_for_watchers_and_a_runs_state_also_for_those_who_trigger(sales, path):
    assert "watched-by:sales" in refusal(sales.get(path.format("risk_closed")))
    assert sales.get(path.format("sales_main")).status_code == 200
    assert sales.get(path.format("risk_watched")).status_code == 200
    assert sales.get(path.format("risk_triggered")).status_code == (200 if path in FOLLOWING else 403)


def test_the_dag_that_is_checked_is_the_one_that_is_read(sales):
    refusal(sales.get("/dag-runs/count?dag_id=sales_main&dag_id=risk_closed"))
    refusal(sales.get(f"/dag-runs/risk_closed/{RUN}/state?dag_id=sales_main"))
    old = {"Airflow-API-Version": "2025-08-10"}
    refusal(sales.get(f"/dag-runs/risk_closed/previous?dag_id=sales_main&logical_date={LATER}", headers=old))


@pytest.mark.parametrize("path", FOLLOWING[-2:])
def test_a_runs_conf_stays_within_its_team(sales, path):
    assert sales.get(path.format("sales_main")).json()["conf"] == {"mark": "sales_main_conf"}
    theirs = sales.get(path.format("risk_watched")).json()
    assert (theirs["run_id"], theirs["conf"]) == (RUN, None)


def test_a_run_that_an_asset_started_may_read_the_run_behind_the_event(server, sales):
    server.start("risk_closed", "producer")
    server.start("sales_next")
    refusal(sales.get("/dag-runs/risk_closed/producer"))
    # What the scheduler records when it starts such a run.
    server.sql("UPDATE dag_run SET start_date = now() WHERE dag_id = 'sales_next'")
    server.sql("""
        WITH event AS (
            INSERT INTO asset_event (asset_id, extra, source_dag_id, source_run_id, timestamp)
            SELECT id, '{}', 'risk_closed', 'producer', now() FROM asset WHERE name = 'scores' RETURNING id
        )
        INSERT INTO dagrun_asset_event SELECT dag_run.id, event.id FROM dag_run, event WHERE dag_id = 'sales_next'
    """)
    assert sales.get("/dag-runs/risk_closed/producer").json()["conf"] is None
    refusal(sales.get(f"/dag-runs/risk_closed/{RUN}"))


@pytest.mark.parametrize(("owner", "message"), [("risk", "belongs to risk"), ("shared", "is shared by all teams")])
def test_another_teams_variable_and_a_shared_one_cannot_be_changed(server, sales, owner, message):
    path = f"/variables/{owner}_variable"
    assert message in refusal(sales.put(path, json={"val": "changed"}))
    assert message in refusal(sales.delete(path))
    assert variable(server, f"{owner}_variable")[0] == owner


def test_a_task_adds_changes_and_deletes_its_teams_variables(server, sales):
    for value in ("one", "two"):
        assert sales.put("/variables/marks/last", json={"val": value}).status_code == 201
        assert variable(server, "marks/last") == (value, "sales")
    assert "marks/last" in sales.get("/variables/keys").json()["keys"]
    assert sales.delete("/variables/marks/last").status_code == 204
    assert sales.get("/variables/marks/last").status_code == 404


def test_a_task_cannot_take_the_variable_of_another_teams_dag(sales):
    assert "are that team's" in refusal(sales.put("/variables/risk__main__daily", json={"val": "{}"}))


def test_of_two_teams_that_add_one_key_at_once_one_is_refused(server, sales, risk):
    tasks = {"sales": sales, "risk": risk}
    calls = [(f"raced_{number}", team) for number in range(12) for team in tasks]
    with ThreadPoolExecutor(len(calls)) as pool:
        answers = list(pool.map(lambda call: tasks[call[1]].put(f"/variables/{call[0]}", json={"val": call[1]}), calls))
    for (key, team), answer in zip(calls, answers, strict=True):
        value, owner = variable(server, key)
        assert (value, answer.status_code) == (owner, 201 if team == owner else 403)
    server.sql("DELETE FROM variable WHERE key LIKE 'raced%'")


def test_a_retry_callback_keeps_its_team(server):
    instance = server.start("sales_main", "retried")
    server.sql("UPDATE task_instance SET state = 'running', try_number = 1, start_date = now() WHERE id = %s", instance)
    task = server.task(instance)
    task.patch(
        f"/task-instances/{instance}/state", json={"state": "up_for_retry", "end_date": LATER}
    ).raise_for_status()
    assert server.instance("sales_main", "retried") != instance
    assert task.put("/variables/sales_variable", json={"val": "sales"}).status_code == 201
    assert "belongs to risk" in refusal(task.put("/variables/risk_variable", json={"val": "x"}))
    assert task.put("/variables/after_retry", json={"val": "x"}).status_code == 201
    assert variable(server, "after_retry") == ("x", "sales")
    assert task.delete("/variables/after_retry").status_code == 204
    keys = task.get("/variables/keys").json()["keys"]
    assert "sales_variable" in keys and "risk_variable" not in keys


def test_a_task_writes_the_note_of_its_own_run_only(server, sales):
    for dag_id, status, note in (("sales_main", 204, "checked"), ("risk_watched", 403, None)):
        response = sales.patch(f"/task-instances/{server.instance(dag_id)}/dag-run-note", json={"note": "checked"})
        assert response.status_code == status
        assert server.person().get(f"/dags/{dag_id}/dagRuns/{RUN}").json()["note"] == note


def queued_callback(server, bundle):
    [(callback,)] = server.sql(
        """INSERT INTO callback (id, type, fetch_method, data, state, priority_weight, created_at, bundle_name)
        VALUES (gen_random_uuid(), 'executor', 'import_path', '{"__type": "dict", "__var": {}}', 'queued', 1, now(), %s)
        RETURNING id""",
        bundle,
    )
    return callback


def test_a_callback_exchanges_its_own_token_once_and_then_has_the_rights_of_its_team(server):
    own, theirs = queued_callback(server, "sales"), queued_callback(server, "risk")
    starting = server.task(own, scope="callback")
    refusal(starting.put("/variables/sales_variable", json={"val": "too early"}))
    refusal(starting.patch(f"/callbacks/{theirs}/run"))
    token = starting.patch(f"/callbacks/{own}/run").raise_for_status().headers["Refreshed-API-Token"]
    assert starting.patch(f"/callbacks/{own}/run").status_code == 409

    callback = server.http("/execution", token)
    for kind in ("variable", "connection"):
        found = [callback.get(f"/{kind}s/{owner}_{kind}").status_code for owner in ("sales", "shared", "risk")]
        assert found == [200, 200, 404]
    assert callback.get("/dags/sales_main").status_code == 200
    assert callback.put("/variables/sales_variable", json={"val": "sales"}).status_code == 201
    assert "belongs to risk" in refusal(callback.put("/variables/risk_variable", json={"val": "x"}))
    assert "belongs to risk" in refusal(callback.post("/dag-runs/risk_closed/unwanted", json={}))
    refusal(callback.get(f"/xcoms/risk_watched/{RUN}/work/result"))


def test_a_task_cannot_exchange_the_token_of_a_callback(server, sales):
    refusal(sales.patch(f"/callbacks/{queued_callback(server, 'risk')}/run"))


def test_a_token_of_no_task_and_a_false_one_change_nothing(server):
    for caller in (
        server.task(uuid.uuid4()),
        server.task(server.instance("risk_closed"), "wrong" * 20),
        server.http("/execution"),
    ):
        assert "risk" not in refusal(caller.put("/variables/risk_variable", json={"val": "x"}))
        refusal(caller.post("/dag-runs/risk_closed/unwanted", json={}))
        assert caller.get("/variables/keys").is_client_error


def test_airflow_itself_guards_the_routes_that_pass_untouched(server, sales):
    theirs, xcom = server.instance("risk_watched"), f"/xcoms/risk_watched/{RUN}/work/result"
    for response in (
        sales.get(xcom),
        sales.get(f"{xcom}?previous_iteration=true"),
        sales.post(xcom, json=1),
        sales.delete(xcom),
        sales.patch(f"/task-instances/{theirs}/state", json={"state": "failed", "end_date": LATER}),
        sales.get(f"/task-reschedules/{theirs}/start_date"),
        sales.get(f"/hitlDetails/{theirs}"),
        sales.delete(f"/store/ti/{theirs}"),
        sales.get(f"/connection-tests/{theirs}/connection"),
    ):
        refusal(response)
    for kind in ("variable", "connection"):
        found = [sales.get(f"/{kind}s/{owner}_{kind}").status_code for owner in ("sales", "shared", "risk")]
        assert found == [200, 200, 404]


@pytest.mark.parametrize("path", ["/asset-events/by-asset?name={}&uri=", "/asset-events/by-asset?name=&uri={}"])
def test_an_assets_events_are_for_its_consumer_teams(sales, risk, path):
    assert "consumer_teams" in refusal(sales.get(path.format("limits")))
    assert risk.get(path.format("limits")).status_code == 200
    assert sales.get(path.format("scores")).status_code == 200
    assert sales.get("/asset-events/by-asset-alias?name=nothing").json() == {"asset_events": []}
