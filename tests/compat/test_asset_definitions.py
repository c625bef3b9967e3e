import pytest

from tools.servers.postgres import query


def test_only_a_file_that_produces_an_asset_changes_its_definition(assets):
    assert assets["definitions"] == {
        "used by another team": ["finance", {"owner": "sales"}, 1],
        "changed by its producer": ["asset", {"owner": "nobody"}, 0],
    }


@pytest.mark.compat("asset_definitions")
def test_the_dag_processor_keeps_the_extra_of_an_asset_that_another_team_is_scheduled_on(dag_processor):
    assert query(dag_processor.url, "SELECT extra FROM asset WHERE name = 'defined'") == [({"of": "sales"},)]
