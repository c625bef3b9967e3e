from types import SimpleNamespace

import pytest

from podyard.secrets import masking, policy
from podyard.settings import Settings
from tools.servers import vault as vault_server


@pytest.fixture(scope="session")
def vault(tmp_path_factory):
    """A Vault server with the printed policies and AppRoles of the teams `data_engineering` and `analytics`."""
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


@pytest.fixture
def airflows_masker(monkeypatch):
    """Airflow's own masker, configured as in a team's pod, with no secrets registered."""
    from airflow.sdk._shared.secrets_masker import DEFAULT_SENSITIVE_FIELDS, _secrets_masker

    masker = _secrets_masker()
    monkeypatch.setattr(masker, "secret_mask_adapter", masking.adapter)
    monkeypatch.setattr(masker, "min_length_to_mask", masking.MIN_LENGTH)
    monkeypatch.setattr(masker, "sensitive_variables_fields", list(DEFAULT_SENSITIVE_FIELDS))

    def forget():
        masker.reset_masker()
        masking._known = masking._suffixes = masking._fragments = frozenset()

    forget()
    yield SimpleNamespace(redact=masker.redact, forget=forget)
    forget()
