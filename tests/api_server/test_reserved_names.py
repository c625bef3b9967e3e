"""People cannot take a name that is reserved for another team."""

import uuid

import pytest

FIELDS = {
    "connections": ("connection_id", {"conn_type": "generic"}),
    "variables": ("key", {"value": "x"}),
    "pools": ("name", {"slots": 3, "include_deferred": False}),
}
KINDS = pytest.mark.parametrize("kind", FIELDS)


@pytest.fixture
def name(server):
    made = f"risk__{uuid.uuid4().hex}"
    yield made
    for kind in FIELDS:
        for each in (made, made.removeprefix("risk__")):
            server.person().delete(f"/{kind}/{each}")


def entry(kind, name, team):
    name_field, others = FIELDS[kind]
    return {name_field: name} | others | ({"team_name": team} if team else {})


def bulk(person, kind, action, entity, **options):
    return person.patch(f"/{kind}", json={"actions": [{"action": action, "entities": [entity], **options}]})


@KINDS
def test_nobody_but_an_admin_gives_the_name_to_an_entry_of_another_team_or_of_none(server, kind, name):
    sales, sharing = server.person("sales:operator"), server.person("Op")
    responses = [
        sales.post(f"/{kind}", json=entry(kind, name, "sales")),
        sharing.post(f"/{kind}", json=entry(kind, name, None)),
        bulk(sharing, kind, "create", entry(kind, name, None), action_on_existence="overwrite"),
    ]
    if kind != "variables":
        responses.append(bulk(sales, kind, "create", entry(kind, name, "sales")))
    if kind == "connections":
        responses.append(sales.post("/connections/enqueue-test", json=entry(kind, name, "sales")))
    if kind == "pools":
        responses.append(sales.post("/pools", json={"pool": name, "slots": 1, "team_name": "sales"}))
    for response in responses:
        assert response.status_code == 403 and "that begin with risk__ are that team's" in response.text
    assert server.person("risk:operator").post(f"/{kind}", json=entry(kind, name, "risk")).status_code == 201


@KINDS
def test_an_entry_with_the_name_cannot_move_to_another_team(server, kind, name):
    both = server.person("sales:operator", "risk:operator")
    both.post(f"/{kind}", json=entry(kind, name, "risk")).raise_for_status()
    moved = entry(kind, name, "sales")
    assert both.patch(f"/{kind}/{name}", json=moved).status_code == 403
    assert bulk(both, kind, "update", moved).status_code == 403
    assert both.get(f"/{kind}/{name}").json()["team_name"] == "risk"


@KINDS
def test_an_entry_cannot_be_renamed_to_the_name(server, kind, name):
    sales, own = server.person("sales:operator"), name.removeprefix("risk__")
    sales.post(f"/{kind}", json=entry(kind, own, "sales")).raise_for_status()
    assert sales.patch(f"/{kind}/{own}", json=entry(kind, name, "sales")).status_code == 400
    assert server.person().get(f"/{kind}/{name}").status_code == 404


@KINDS
def test_a_team_still_edits_and_deletes_an_entry_that_already_has_the_name(server, kind, name):
    sales, body = server.person("sales:operator"), entry(kind, name, "sales")
    server.person().post(f"/{kind}", json=body).raise_for_status()
    assert sales.patch(f"/{kind}/{name}", json=body | {"description": "edited"}).json()["description"] == "edited"
    assert sales.delete(f"/{kind}/{name}").status_code == 204


def test_a_teams_default_pool_cannot_be_taken_or_moved(server):
    both, pool = server.person("sales:operator", "risk:operator"), entry("pools", "default_pool_risk", "sales")
    assert "is the default pool of risk" in both.patch("/pools/default_pool_risk", json=pool).text
    server.sql("UPDATE slot_pool SET pool = 'set_aside' WHERE pool = 'default_pool_risk'")
    try:
        assert "is the default pool of risk" in server.person("sales:operator").post("/pools", json=pool).text
    finally:
        server.sql("DELETE FROM slot_pool WHERE pool = 'default_pool_risk'")
        server.sql("UPDATE slot_pool SET pool = 'default_pool_risk' WHERE pool = 'set_aside'")
