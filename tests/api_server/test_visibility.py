"""What counts, filters and hints tell a member, beyond the marks that test_read_sweep.py looks for."""

import pytest

from tests.api_server.marks import SLOTS

pytestmark = pytest.mark.usefixtures("marked")


@pytest.fixture(scope="module")
def viewer(server):
    return server.person("sales:viewer")


@pytest.mark.compat("row_filters")
def test_a_shared_pools_figures_count_the_tasks_of_the_own_teams(server, viewer):
    both = server.person("sales:editor", "risk:viewer")
    for person, slots in [
        (viewer, SLOTS["sales"]),
        (both, sum(SLOTS.values())),
        (server.person(), sum(SLOTS.values())),
    ]:
        [listed] = person.get("/pools?pool_name_pattern=shared_pool").json()["pools"]
        assert listed == person.get("/pools/shared_pool").json()
        assert (listed["running_slots"], listed["occupied_slots"], listed["open_slots"]) == (slots, slots, 100 - slots)


@pytest.mark.parametrize(
    "path",
    [
        "/api/v2/assets?dag_ids={}_dag",
        "/ui/assets?dag_ids={}_consumer",
        "/api/v2/assets/events?extra=rows={}_sent_event",
        "/api/v2/assets/events?extra=rows={}_outside_event",
        "/api/v2/assets/events?partition_key={}_partition",
        "/api/v2/assets/events?source_dag_id={}_dag",
        "/api/v2/eventLogs?dag_id_pattern={}_dag",
        "/api/v2/jobs?hostname={}_job",
    ],
)
def test_a_filter_counts_the_own_teams_rows_only(server, viewer, path):
    def count(person, prefix):
        return person.get(server.url + path.format(prefix)).raise_for_status().json()["total_entries"]

    assert count(viewer, "own") > 0
    assert count(viewer, "marked") == 0 < count(server.person(), "marked")


def test_an_event_that_started_no_run_is_still_shown_to_the_team_that_sent_it(server, marked):
    event = {"asset_id": int(marked["sales"]["outside"]), "partition_key": "starts_no_run"}
    server.person("sales:editor").post("/assets/events", json=event).raise_for_status()
    people = [server.person(f"{team}:editor") for team in ("sales", "risk")]
    counts = [each.get("/assets/events?partition_key=starts_no_run").json()["total_entries"] for each in people]
    assert counts == [1, 0]


@pytest.mark.parametrize("kind", ["scheduling", "data"])
def test_the_graph_of_an_asset_that_only_another_team_uses_shows_the_asset_alone(server, marked, viewer, kind):
    def graph(person, asset_id):
        return person.get(f"{server.url}/ui/dependencies?node_id=asset:{asset_id}&dependency_type={kind}")

    theirs = marked["risk"]["partitioned"]
    node = {"id": f"asset:{theirs}", "label": "marked_asset_parts", "type": "asset"}
    assert graph(viewer, theirs).json() == {"nodes": [node], "edges": []}
    assert (graph(viewer, 999_999).status_code, graph(server.person("Op"), theirs).status_code) == (404, 403)


def test_the_audit_log_omits_an_earlier_owners_entries_and_those_that_name_another_teams_dag(server, viewer):
    rows = dict(
        server.sql(
            """INSERT INTO log (dttm, dag_id, event, team_name, extra) VALUES
            (now(), 'own_partitioned', 'of_an_earlier_owner', 'risk', NULL),
            (now(), 'own_partitioned', 'of_release_0_1', NULL, NULL),
            (now(), 'own_partitioned', 'missing partition key', 'sales', $$listening_dags=['own_consumer']$$),
            (now(), 'own_partitioned', 'partition fan-out exceeded', 'sales', $$in target Dag 'risk_next'$$),
            (now(), NULL, 'of_no_dag', 'sales', NULL)
            RETURNING event, id"""
        )
    )
    shown = {"of_release_0_1", "missing partition key"}
    assert {entry["event"] for entry in viewer.get("/eventLogs?dag_id=own_partitioned").json()["event_logs"]} == shown
    assert {event for event, row in rows.items() if viewer.get(f"/eventLogs/{row}").is_success} == shown


def test_import_errors_are_paged_across_the_teams_of_a_member(server):
    both = server.person("sales:editor", "risk:viewer")
    every = both.get("/importErrors").json()["import_errors"]
    pages = [both.get(f"/importErrors?limit=1&offset={offset}").json() for offset in range(len(every))]
    assert {error["bundle_name"] for error in every} == {"sales", "risk"}
    assert [(page["import_errors"], page["total_entries"]) for page in pages] == [
        ([each], len(every)) for each in every
    ]


@pytest.mark.parametrize(
    ("roles", "team", "help_text"),
    [
        (("sales:operator",), "sales", "A new entry belongs to your team, sales."),
        (("sales:operator", "risk:editor"), "sales", "A new entry belongs to your team, sales."),
        (("sales:operator", "risk:operator"), 403, "Required."),
        (("sales:operator", "Op"), None, "Optional."),
        ((), None, "Optional."),
    ],
)
def test_a_new_entry_belongs_to_the_only_team_in_which_its_author_may_add_it(server, roles, team, help_text):
    person = server.person(*roles)
    for kind, entry in {
        "variables": {"key": "defaulted", "value": "1"},
        "connections": {"connection_id": "defaulted", "conn_type": "generic", "team_name": None},
        "pools": {"name": "defaulted", "slots": 1},
    }.items():
        response = person.post(f"/{kind}", json=entry)
        server.person().delete(f"/{kind}/defaulted")
        assert response.json().get("team_name", response.status_code) == team
    texts = person.get(f"{server.url}/static/i18n/locales/en/components.json").json()
    assert texts["team"]["selector"]["helperText"].startswith(help_text)


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"\xff", pytest.param(b"[" * 100_000, id="deep")])
def test_a_malformed_new_entry_is_a_client_error(server, body):
    headers = {"Content-Type": "application/json"}
    assert server.person("sales:operator").post("/variables", content=body, headers=headers).is_client_error


def test_the_page_for_users_with_no_role_replaces_only_the_ui(server):
    def page(client, path):
        return client.get(server.url + path, headers={"Accept": "text/html"})

    nobody = server.person("Public")
    assert [page(client, "/dags").status_code for client in (nobody, server.http(""))] == [403, 200]
    assert page(nobody, "/ui/auth/me").json()["username"] == "Public"
    assert page(nobody, "/auth/login/").status_code == 200
