"""An entry of the asset state store belongs to the team that wrote it."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.api_server.assets import add_dag, asset, tasks  # noqa: F401

# ruff: noqa: F811


class Store:
    """One caller's calls on the state of one asset."""

    def __init__(self, client, entry_url, clear_url):
        self.client, self.entry_url, self.clear_url = client, entry_url, clear_url

    def get(self, key):
        response = self.client.get(self.entry_url + quote(key))
        return response.json()["value"] if response.is_success else response.status_code

    def put(self, key, value):
        return self.client.put(self.entry_url + quote(key), json={"value": value}).status_code

    def delete(self, key):
        return self.client.delete(self.entry_url + quote(key)).status_code

    def clear(self):
        return self.client.delete(self.clear_url).status_code


@pytest.fixture
def store(server, asset, tasks):
    def store(team, way="name"):
        if way in ("name", "uri"):
            base, query = f"/store/asset/by-{way}", f"{way}={getattr(asset, way)}"
            return Store(tasks[team], f"{base}/value?{query}&key=", f"{base}/clear?{query}")
        base = f"/assets/{asset.id}{'.0' if way == 'person, odd id' else ''}/state-store"
        return Store(server.person(f"{team}:operator") if team else server.person(), f"{base}/", base)

    return store


def stored(asset):
    return dict(asset.server.sql("SELECT key, value FROM asset_state_store WHERE asset_id = %s", asset.id))


def write_directly(asset, key, kind, dag_id=None):
    columns = "asset_id, key, value, updated_at, last_updated_by_kind, last_updated_by_dag_id"
    statement = f"INSERT INTO asset_state_store ({columns}) VALUES (%s, %s, '1', now(), %s, %s)"
    asset.server.sql(statement, asset.id, key, kind, dag_id)


@pytest.mark.compat("asset_state")
@pytest.mark.parametrize(("writer", "way"), [("name", "person"), ("person", "uri"), ("uri", "name")])
def test_a_second_producer_reaches_only_its_own_entries(asset, store, writer, way):
    asset.produced_by("risk").produced_by("sales")
    risk, sales = store("risk", writer), store("sales", way)
    assert (risk.put("mark", 1), sales.put("a/b c?", 2), sales.put("other", 3)) == (204, 204, 204)
    assert (sales.get("mark"), sales.put("mark", 9), sales.delete("mark")) == (403, 403, 403)
    assert (sales.clear(), stored(asset)) == (204, {"mark": "1"})
    assert (sales.clear(), store("risk", way).get("mark"), store("risk", way).put("mark", 4)) == (204, 1, 204)
    assert (risk.delete("mark"), sales.put("mark", 5), risk.get("mark")) == (204, 204, 403)
    assert (sales.clear(), stored(asset)) == (204, {})


@pytest.mark.parametrize("way", ["name", "person, odd id"])
def test_a_watchers_entry_is_closed_to_other_teams(asset, store, way):
    write_directly(asset.watched_by("risk").starts("sales"), "watermark", "watcher")
    sales = store("sales", way)
    answers = [sales.get("watermark"), sales.put("watermark", 2), sales.delete("watermark"), sales.clear()]
    assert [*answers, sales.put("new", 2)] == [403] * 5
    assert (store("risk", way).get("watermark"), store("risk", way).put("watermark", 3)) == (1, 204)


def test_an_asset_without_a_producer_takes_new_keys_from_the_teams_that_use_it(asset, store):
    assert (store("risk").put("mark", 1), store("risk").get("mark")) == (403, 403)
    asset.read_by("risk")
    assert (store("risk").get("mark"), store("risk").put("mark", 1)) == (404, 204)
    asset.produced_by("sales")
    assert (store("sales").get("mark"), store("risk").put("mark", 2), store("risk").get("mark")) == (403, 204, 2)


@pytest.mark.parametrize("way", ["name", "person"])
def test_another_team_reads_an_entry_only_if_the_owners_outlet_names_it(asset, store, way):
    store("risk").put("mark", asset.produced_by("risk").id)
    sales = store("sales", way)
    assert "belongs to risk, who can add sales to the consumer_teams" in sales.client.get(f"{sales.entry_url}mark").text
    assert (asset.produced_by("sales", consumer_teams=["sales"]), sales.get("mark")) == (asset, 403)
    asset.produced_by("risk_watched", consumer_teams=["sales"])
    assert (sales.get("mark"), sales.put("mark", 0), sales.delete("mark")) == (asset.id, 403, 403)


def test_a_list_pages_through_the_readable_entries_only(server, asset):
    asset.produced_by("risk").produced_by("sales")
    server.sql(
        """INSERT INTO asset_state_store
        (asset_id, key, value, updated_at, last_updated_by_kind, last_updated_by_dag_id)
        SELECT %s, n::text, '1', now(), 'task', CASE WHEN mod(n, 50) = 0 THEN 'sales_main' ELSE 'risk_closed' END
        FROM generate_series(100, 250) n""",
        asset.id,
    )

    def page(person, **query):
        found = person.get(f"/assets/{asset.id}/state-store", params=query).json()
        return [entry["key"] for entry in found["asset_state_store"]], found["total_entries"]

    assert page(server.person("sales:viewer")) == (["100", "150", "200", "250"], 4)
    assert page(server.person("sales:viewer"), offset=1, limit=2) == (["150", "200"], 4)
    assert page(server.person(), limit=2) == (["100", "101"], 151)


def test_only_an_operator_of_the_owning_team_changes_an_entry(server, asset, store):
    store("risk").put("mark", asset.produced_by("risk").produced_by("sales").id)
    url = f"/assets/{asset.id}/state-store/mark"
    both = server.person("sales:operator", "risk:editor")
    assert [both.get(url).status_code, both.put(url, json={"value": 0}).status_code] == [200, 403]
    assert server.http("/api/v2").get(url).status_code == 401


def test_an_admins_change_keeps_the_owner_and_gives_an_ownerless_entry_to_the_producers(asset, store):
    admin = store(None, "person")
    store("risk").put("mark", asset.produced_by("risk").produced_by("sales").id)
    assert (admin.put("mark", 2), store("risk").get("mark"), store("sales").get("mark")) == (204, 2, 403)
    write_directly(asset, "orphan", "api")
    assert (store("risk").get("orphan"), admin.put("orphan", 3), store("risk").get("orphan")) == (403, 204, 3)
    assert (admin.clear(), stored(asset)) == (204, {})


def test_an_entry_stays_with_its_team_when_another_takes_the_id_of_its_dag(server, asset, store, add_dag):
    store("risk").put("mark", asset.produced_by("risk").id)
    server.sql(
        "UPDATE asset_state_store SET last_updated_by_dag_id = %s WHERE asset_id = %s", add_dag("sales"), asset.id
    )
    assert (store("risk").get("mark"), store("sales").get("mark")) == (asset.id, 403)


def test_of_two_teams_that_add_one_key_at_once_one_is_refused(asset, store):
    asset.produced_by("risk").produced_by("sales")
    calls = [(f"key{number}", team) for number in range(4) for team in ("risk", "sales")]
    with ThreadPoolExecutor(len(calls)) as pool:
        answers = list(pool.map(lambda call: store(call[1]).put(*call), calls))
    winners = [(key, f'"{team}"') for (key, team), status in zip(calls, answers, strict=True) if status == 204]
    assert (winners, answers.count(403)) == (sorted(stored(asset).items()), 4)
