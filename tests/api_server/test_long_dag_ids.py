from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from airflow.providers.fab.auth_manager.fab_auth_manager import FabAuthManager
from airflow.providers.fab.auth_manager.models import Resource
from airflow.providers.fab.www.security.permissions import PREFIX_LIST

from podyard.api_server.teams.auth_manager import TeamAuthManager

LONGEST = Resource.name.type.length - max(map(len, PREFIX_LIST))


@pytest.mark.parametrize("length", [1, LONGEST, LONGEST + 1, 250])
def test_a_dag_gets_permissions_of_its_own_only_if_fab_can_store_their_names(monkeypatch, length):
    monkeypatch.setattr(FabAuthManager, "sync_dag_perms", sync := Mock())
    TeamAuthManager.sync_dag_perms(SimpleNamespace(dag_id="x" * length), session=None)
    assert sync.called is (length <= LONGEST)
