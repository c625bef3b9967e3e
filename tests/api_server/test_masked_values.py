"""A Variable or Connection that is read, edited and saved keeps its secrets."""

import json
import uuid

import pytest
from cryptography.fernet import Fernet
from psycopg.conninfo import conninfo_to_dict

SECRET = "the-stored-secret"
NESTED = {
    "host": "a",
    "password": SECRET,
    "servers": [{"name": "one", "token": f"{SECRET}-1"}, {"name": "two", "token": f"{SECRET}-2"}],
}
EDITED = NESTED | {"host": "b", "servers": NESTED["servers"][1:]}
NAME_FIELDS = {"variables": "key", "connections": "connection_id"}


@pytest.fixture
def name(server):
    """Names a Variable or Connection, which is removed after the test."""
    made = f"entry_{uuid.uuid4().hex}"
    yield made
    server.sql("DELETE FROM variable WHERE starts_with(key, %s)", made)
    server.sql("DELETE FROM connection WHERE conn_id = %s", made)
    server.sql("DELETE FROM connection_test_request WHERE connection_id = %s", made)


@pytest.fixture(scope="module")
def operator(server):
    return server.person("sales:operator")


@pytest.fixture(scope="module")
def stored(server):
    fernet = Fernet(server.environment("api")["AIRFLOW__CORE__FERNET_KEY"])

    def stored(name, column="val", table=None):
        table = table or ("variable" if column == "val" else "connection")
        key = {"variable": "key", "connection": "conn_id"}.get(table, "connection_id")
        [(token,)] = server.sql(f"SELECT {column} FROM {table} WHERE {key} = %s", name)
        return fernet.decrypt(token).decode()

    return stored


def add(person, kind, name, **fields):
    """Returns the entry as a form would hold it, with masks."""
    body = {NAME_FIELDS[kind]: name, "team_name": "sales"} | fields
    person.post(f"/{kind}", json=body).raise_for_status()
    shown = person.get(f"/{kind}/{name}")
    assert SECRET not in shown.text
    return {field: value for field, value in shown.json().items() if field != "is_encrypted"}


def edit(text):
    shown = json.loads(text)
    return json.dumps(shown | {"host": "b", "servers": shown["servers"][1:]})


def save(server, kind, body, way):
    operator, fields = (
        server.person("sales:operator"),
        [each for each in ("value", "password", "extra") if each in body],
    )
    if way.startswith("single"):
        query = {"update_mask": fields} if "mask" in way else {}
        return operator.patch(f"/{kind}/{body[NAME_FIELDS[kind]]}", json=body, params=query)
    if way == "import":
        entity = {field: value for field, value in body.items() if field != "team_name"}
        action = {"action": "create", "action_on_existence": "overwrite", "entities": [entity]}
        return server.person().patch(f"/{kind}", json={"actions": [action]})
    action = {"action": "update", "entities": [body]} | ({"update_mask": fields} if "mask" in way else {})
    return operator.patch(f"/{kind}", json={"actions": [action]})


WAYS = pytest.mark.parametrize("way", ["single", "single with mask", "bulk", "bulk with mask", "import"])


@pytest.mark.compat("masked_fields")
@WAYS
def test_an_edited_variable_keeps_each_secret_in_its_place(server, operator, stored, name, way):
    body = add(operator, "variables", name, value=json.dumps(NESTED))
    value = edit(body["value"])
    response = save(server, "variables", body | {"value": json.loads(value) if way == "import" else value}, way)
    assert response.status_code == 200 and SECRET not in response.text
    assert json.loads(stored(name)) == EDITED
    assert server.sql("SELECT 1 FROM log WHERE strpos(extra, %s) > 0", SECRET) == []


@WAYS
def test_an_edited_connection_keeps_its_password_and_the_secrets_in_its_extra(server, operator, stored, name, way):
    body = add(operator, "connections", name, conn_type="generic", password=SECRET, extra=json.dumps(NESTED))
    response = save(server, "connections", body | {"extra": edit(body["extra"])}, way)
    assert response.status_code == 200 and SECRET not in response.text
    assert (stored(name, "password"), json.loads(stored(name, "extra"))) == (SECRET, EDITED)
    assert server.sql("SELECT 1 FROM log WHERE strpos(extra, %s) > 0", SECRET) == []


@pytest.mark.parametrize("way", ["single", "import"])
@pytest.mark.parametrize("value", [SECRET, f'"{SECRET}"', f'{{ "n": 1.10,\n"all": ["{SECRET}", "é"]}}'])
def test_a_wholly_masked_variable_keeps_its_exact_text(server, operator, stored, name, value, way):
    body = add(operator, "variables", f"{name}_password", value=value)
    save(server, "variables", body | {"description": "edited"}, way).raise_for_status()
    assert stored(body["key"]) == value


@pytest.mark.parametrize("way", ["single", "bulk", "import"])
def test_an_ambiguous_mask_is_refused_and_changes_nothing(server, operator, stored, name, way):
    body = add(operator, "variables", name, value=json.dumps(NESTED))
    response = save(server, "variables", body | {"value": {"servers": [{"name": "three", "token": "***"}]}}, way)
    assert response.status_code == 422
    assert f"The Variable {name} was not saved: value['servers'][0] has the mask ***" in response.text
    assert json.loads(stored(name)) == NESTED


def test_a_field_outside_the_update_mask_is_not_checked(operator, stored, name):
    body = add(operator, "variables", name, value="plain") | {"value": "***", "description": "edited"}
    assert operator.patch(f"/variables/{name}?update_mask=description", json=body).json()["description"] == "edited"
    assert stored(name) == "plain"


def test_a_new_entry_cannot_have_a_mask_for_a_secret_but_may_have_asterisks_elsewhere(operator, stored, name):
    for kind, fields in [
        ("variables", {"value": {"password": "***"}}),
        ("connections", {"conn_type": "generic", "password": "***"}),
        ("connections", {"conn_type": "generic", "extra": '{"a": [{"token": "***"}]}'}),
    ]:
        response = operator.post(f"/{kind}", json={NAME_FIELDS[kind]: name, "team_name": "sales"} | fields)
        assert response.status_code == 422 and "Enter the real value" in response.text
    add(operator, "variables", name, value='{"marker": "***"}')
    assert stored(name) == '{"marker": "***"}'


def test_a_mask_does_not_outlive_the_deletion_of_its_entry(operator, stored, name):
    body = add(operator, "connections", name, conn_type="generic", password=SECRET)
    actions = [{"action": "delete", "entities": [name]}, {"action": "create", "entities": [body]}]
    assert operator.patch("/connections", json={"actions": actions}).status_code == 422
    assert stored(name, "password") == SECRET


def test_no_error_quotes_a_restored_secret(server, operator, name):
    body = add(operator, "connections", name, conn_type="generic", password=SECRET)
    del body["conn_type"]
    for way in ("single", "bulk"):
        response = save(server, "connections", body, way)
        assert response.status_code == 422 and "conn_type" in response.text and SECRET not in response.text


def test_a_connection_test_uses_the_stored_secret_only_for_someone_who_may_change_it(server, operator, stored, name):
    database = conninfo_to_dict(server.database)
    fields = {"conn_type": "postgres", "host": database["host"], "port": int(database["port"])}
    fields |= {"login": database["user"], "password": database["password"], "schema": database["dbname"]}
    body = add(operator, "connections", name, **fields)
    assert body["password"] == "***"
    assert operator.post("/connections/test", json=body).json()["status"] is True
    other = server.person("risk:operator")
    assert other.post("/connections/test", json=body | {"team_name": "risk"}).status_code == 422
    assert other.post("/connections/enqueue-test", json=body | {"team_name": "risk"}).status_code == 403
    operator.post("/connections/enqueue-test", json=body | {"commit_on_success": True}).raise_for_status()
    assert stored(name, "password", "connection_test_request") == database["password"]
