"""What members of sales can do to risk, through the real REST API."""

import pytest

from tests.api_server.server import RUN

TASK = f"/dagRuns/{RUN}/taskInstances/work"
READS = [
    "/dags/{}/details",
    "/dagSources/{}",
    f"/dags/{{}}/dagRuns/{RUN}",
    f"/dags/{{}}{TASK}",
    f"/dags/{{}}{TASK}/logs/0",
    f"/dags/{{}}{TASK}/xcomEntries/result",
]
BOTH_TEAMS_DAGS = ["sales_main", "risk_closed"]
NAME_FIELDS = {"connections": "connection_id", "variables": "key", "pools": "name"}
OTHER_FIELDS = {
    "connections": {"conn_type": "generic"},
    "variables": {"value": "x"},
    "pools": {"slots": 3, "include_deferred": False},
}
KINDS = pytest.mark.parametrize("kind", NAME_FIELDS)


@pytest.fixture(scope="module")
def operator(server):
    return server.person("sales:operator")


def listed(person, kind, field=None):
    return {each[field or NAME_FIELDS[kind]] for each in person.get(f"/{kind}").raise_for_status().json()[kind]}


def name_of(kind, owner):
    return "default_pool" if (kind, owner) == ("pools", "shared") else f"{owner}_{kind[:-1]}"


def entry(kind, name, **more):
    return {NAME_FIELDS[kind]: name} | OTHER_FIELDS[kind] | more


def bulk(person, kind, action, *entities, **options):
    return person.patch(f"/{kind}", json={"actions": [{"action": action, "entities": entities, **options}]})


def trigger(person, dag_id):
    return person.post(f"/dags/{dag_id}/dagRuns", json={"logical_date": None}).status_code


@pytest.mark.parametrize("path", READS)
def test_code_logs_and_xcom_are_read_within_the_team_only(server, operator, path):
    assert server.person("sales:viewer").get(path.format("sales_main")).status_code == 200
    assert server.person().get(path.format("risk_watched")).status_code == 200
    assert operator.get(path.format("risk_watched")).status_code == 403


def test_a_role_counts_in_its_own_team_only(server):
    both = server.person("sales:editor", "risk:viewer")
    assert (trigger(both, "sales_main"), trigger(both, "risk_triggered")) == (200, 403)
    assert trigger(server.person("sales:viewer"), "sales_main") == 403
    assert both.get("/dagSources/risk_closed").status_code == 200
    assert both.get("/variables/sales_variable").status_code == 403
    own = "SELECT dag_id FROM dag WHERE bundle_name = 'sales' AND NOT is_stale"
    paused = both.patch("/dags?dag_id_pattern=~", json={"is_paused": False}).json()["dags"]
    assert {dag["dag_id"] for dag in paused} == {dag_id for (dag_id,) in server.sql(own)}


def test_another_teams_dag_cannot_be_changed(server, operator):
    dag, run = "/dags/risk_closed", {"dag_id": "risk_closed", "dag_run_id": RUN}
    span = {"from_date": "2026-01-01T00:00:00Z", "to_date": "2026-01-02T00:00:00Z"}
    for response in (
        operator.patch(dag, json={"is_paused": True}),
        operator.patch(dag, json={"scheduling_state": "draining"}),
        bulk(operator, "dags/bulk", "update", *({"dag_id": each, "is_paused": True} for each in BOTH_TEAMS_DAGS)),
        operator.delete(dag),
        operator.post(f"{dag}/dagRuns/{RUN}/clear", json={"dry_run": False}),
        operator.post(f"{dag}/clearTaskInstances", json={"dry_run": False}),
        operator.patch(dag + TASK, json={"new_state": "failed"}),
        operator.post(f"{dag}{TASK}/xcomEntries", json={"key": "planted", "value": 1}),
        operator.post("/backfills?dag_id=sales_main", json={"dag_id": "risk_closed"} | span),
        bulk(operator, "dags/~/dagRuns", "delete", run),
    ):
        assert response.status_code == 403, response.request
    tasks = bulk(operator, "dags/~/dagRuns/~/taskInstances", "delete", run | {"task_id": "work"})
    assert [error["status_code"] for error in tasks.json()["delete"]["errors"]] == [403]
    assert server.instance("risk_closed")


def test_a_stock_role_without_a_team_shows_nothing_of_any_team(server):
    person = server.person("Op")
    assert person.get("/assets").status_code == 403
    assert trigger(person, "sales_main") == 403
    assert listed(person, "variables") == {"shared_variable"}


def test_a_file_that_never_parsed_shows_its_error_to_its_team_only(server, operator):
    def files(person, **query):
        page = person.get("/importErrors", params=query | {"filename_pattern": "main/broken"}).json()
        assert page["total_entries"] == len(page["import_errors"])
        return {error["filename"]: error["import_error_id"] for error in page["import_errors"]}

    every = files(server.person())
    assert set(every) == {"sales/main/broken.py", "risk/main/broken.py"}
    assert files(server.person("sales:editor", "risk:viewer")) == every
    assert set(files(operator)) == {"sales/main/broken.py"}
    assert files(operator, bundle_name="risk") == {}
    assert "sales_fault" in operator.get(f"/importErrors/{every['sales/main/broken.py']}").text
    assert operator.get(f"/importErrors/{every['risk/main/broken.py']}").status_code == 403
    assert server.http("/api/v2").get("/importErrors").status_code == 401


def test_a_file_that_never_parsed_is_parsed_again_for_its_teams_editors_only(server):
    errors = server.person().get("/importErrors").json()["import_errors"]
    tokens = {error["bundle_name"]: error["file_token"] for error in errors}
    both = server.person("sales:editor", "risk:viewer")
    assert [both.put(f"/parseDagFile/{tokens[team]}").status_code for team in ("sales", "risk")] == [201, 403]


def test_a_bundle_is_shown_to_its_teams_operators_only(server):
    both = server.person("sales:operator", "risk:editor")
    assert [bundle["name"] for bundle in both.get("/dagBundles").json()["dag_bundles"]] == ["sales"]
    assert "sales/main/dags.py" in both.get("/dagBundles/sales/files").text
    assert [both.get(f"/dagBundles/risk{part}").status_code for part in ("", "/files")] == [404, 404]
    assert server.person().get("/dagBundles").json()["total_entries"] == 2


def test_the_id_of_another_teams_task_selects_nothing_in_the_own_dag(server, operator):
    theirs = str(server.instance("risk_watched"))
    for field in ("task_instance_ids", "whole_expansion_ids"):
        body = {
            "dry_run": False,
            "only_failed": False,
            "dag_run_id": RUN,
            "task_instance_ids": [theirs],
            field: [theirs],
        }
        response = operator.post("/dags/sales_main/clearTaskInstances", json=body)
        assert response.status_code == 404, response.text
    assert str(server.instance("risk_watched")) == theirs


def test_the_runs_of_another_teams_backfill_are_not_listed(server, operator):
    [(backfill,)] = server.sql(
        """INSERT INTO backfill (dag_id, from_date, to_date, dag_run_conf, reprocess_behavior, max_active_runs,
        created_at, updated_at) VALUES ('risk_closed', now(), now(), '{}', 'none', 1, now(), now()) RETURNING id"""
    )
    answers = [person.get(f"/backfills/{backfill}/dag_runs").status_code for person in (server.person(), operator)]
    server.sql("DELETE FROM backfill WHERE id = %s", backfill)
    assert answers == [200, 404]


@pytest.mark.parametrize(
    "route",
    ["/assets/{}/queuedEvents", "/dags/risk_next/assets/queuedEvents", "/dags/risk_next/assets/{}/queuedEvents"],
)
def test_queued_asset_events_are_deleted_only_with_the_right_to_edit_the_waiting_dag(server, route):
    [(leads,)] = server.sql("SELECT id FROM asset WHERE name = 'leads'")
    server.person().post("/assets/events", json={"asset_id": leads}).raise_for_status()
    queued = f"SELECT target_dag_id FROM asset_dag_run_queue WHERE asset_id = {leads}"
    try:
        assert server.person("sales:operator", "risk:viewer").delete(route.format(leads)).status_code in (403, 404)
        assert server.sql(queued) == [("risk_next",)]
        server.person("sales:operator", "risk:editor").delete(route.format(leads)).raise_for_status()
        assert server.sql(queued) == []
    finally:
        server.sql("DELETE FROM asset_dag_run_queue WHERE asset_id = %s", leads)


@KINDS
def test_lists_and_single_reads_hold_the_teams_entries_and_the_shared_ones(server, operator, kind):
    own, shared, theirs = (name_of(kind, owner) for owner in ("sales", "shared", "risk"))
    defaults = [{f"default_pool_{team}"} if kind == "pools" else set() for team in ("sales", "risk")]
    every = {own, shared, theirs, *defaults[0], *defaults[1]}
    assert listed(operator, kind) & every == {own, shared, *defaults[0]}
    assert listed(server.person(), kind) >= every
    assert [operator.get(f"/{kind}/{name}").status_code for name in (own, shared, theirs)] == [200, 200, 403]


@KINDS
def test_an_operator_adds_changes_and_deletes_the_teams_entries(server, operator, kind):
    refused = server.person("sales:operator", "risk:operator").post(f"/{kind}", json=entry(kind, "mine"))
    assert "without a team_name is shared" in refused.json()["detail"]
    mine = entry(kind, "mine", team_name="sales")
    assert operator.post(f"/{kind}", json=mine).json()["team_name"] == "sales"
    change = {"pool" if field == "name" else field: value for field, value in mine.items()}
    assert operator.patch(f"/{kind}/mine", json=change | {"description": "a"}).json()["description"] == "a"
    assert bulk(operator, kind, "update", entry(kind, "mine", description="b")).json()["update"]["success"] == ["mine"]
    assert operator.get(f"/{kind}/mine").json()["team_name"] == "sales"
    assert bulk(operator, kind, "delete", "mine").json()["delete"]["success"] == ["mine"]


@pytest.mark.parametrize("kind", ["connections", "pools"])
def test_an_operator_adds_the_teams_entries_in_bulk(operator, kind):
    assert bulk(operator, kind, "create", entry(kind, "many", team_name="sales")).status_code == 200
    assert operator.get(f"/{kind}/many").json()["team_name"] == "sales"
    assert operator.delete(f"/{kind}/many").status_code == 204


def test_a_teams_variable_is_never_made_in_bulk_as_airflow_would_share_it(server):
    response = bulk(server.person(), "variables", "create", entry("variables", "many", team_name="sales"))
    assert response.status_code == 403 and "POST each one" in response.text


@KINDS
def test_an_operator_changes_no_shared_or_foreign_entry_and_makes_none(server, operator, kind):
    before, own = server.person().get(f"/{kind}").json(), name_of(kind, "sales")
    responses = []
    for name in (name_of(kind, "risk"), name_of(kind, "shared")):
        taken = entry(kind, name, team_name="sales")
        responses += [
            operator.delete(f"/{kind}/{name}"),
            operator.patch(f"/{kind}/{name}", json=taken),
            bulk(operator, kind, "delete", own, name),
            bulk(operator, kind, "update", taken),
            bulk(operator, kind, "create", taken, action_on_existence="overwrite"),
        ]
    for team in ("risk", None):
        responses += [
            operator.patch(f"/{kind}/{own}", json=entry(kind, own, team_name=team)),
            bulk(operator, kind, "create", entry(kind, "planted", team_name=team)),
            bulk(operator, kind, "update", entry(kind, own, team_name=team)),
        ]
    again = [{"action": "delete", "entities": [own]}, {"action": "create", "entities": [entry(kind, own)]}]
    responses += [
        operator.post(f"/{kind}", json=entry(kind, "planted", team_name="risk")),
        operator.patch(f"/{kind}", json={"actions": again}),
        operator.post("/connections/defaults", json={"team_name": "sales"}),
    ]
    assert [each.request.content or each.request for each in responses if each.status_code != 403] == []
    assert server.person().get(f"/{kind}").json() == before


@pytest.mark.parametrize("body", [b"", b"[]", b'{"actions": [{"action": "create", "entities": [1]}]}'])
def test_a_malformed_bulk_call_is_told_its_form(operator, body):
    response = operator.patch("/pools", content=body)
    assert response.status_code == 422 and "`entities`" in response.text


def test_a_member_manages_no_users_and_reads_no_configuration(server, operator):
    for path in (f"{server.url}/auth/fab/v1/users", f"{server.url}/auth/fab/v1/roles", "/config"):
        assert operator.get(path).status_code == 403
