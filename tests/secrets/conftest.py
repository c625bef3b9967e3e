import pytest

from podyard.secrets import policy
from podyard.settings import Settings
from tests.servers import vault as vault_server


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    """With the printed policies and AppRoles of the teams `data_engineering` and `analytics`."""
    with vault_server.serve(tmp_path_factory.mktemp("vault")) as server:
        teams = [{"name": "data_engineering"}, {"name": "analytics"}]
        values = {"teams": teams, "secrets": {"vault": {"url": server.url, "auth": "approle"}}}
        server.apply(policy.script(Settings.model_validate(values)))
        yield server


@pytest.fixture(autouse=True)
def no_outside_credentials(monkeypatch, tmp_path):
    for name in ("VAULT_TOKEN", "VAULT_ROLE_ID", "VAULT_SECRET_ID", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
