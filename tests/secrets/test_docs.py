"""The snippets of docs/secrets.md. test_command.py runs its commands."""

import re

import pytest
import yaml

from podyard.secrets import lookup, masking, policy
from podyard.settings import Settings
from tests.secrets.supervised import ROOT, TEAM

PAGE = (ROOT / "docs/secrets.md").read_text()


def snippets(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize(("values", "command"), [*zip(snippets("yaml"), ["vault policy", "gcloud"], strict=True)])
def test_the_values_give_a_policy(values, command):
    assert command in policy.script(Settings.model_validate(yaml.safe_load(values)))


def test_the_task_reads_its_secrets(vault, monkeypatch, airflows_masker):
    from podyard.secrets import backend

    for version in ("token one", "token two"):
        vault.put(f"variables/{TEAM}/crm_token", value=version)
    vault.put("variables/crm_account", user="etl", password="account word")
    vault.put("legacy/crm", password="legacy word")
    monkeypatch.setenv("VAULT_TOKEN", vault.root.token)
    settings = Settings(secrets={"vault": {"url": vault.url, "caCert": vault.ca_file.read_text()}})
    monkeypatch.setattr(backend, "own_lookup", lambda: lookup.Lookup(settings, TEAM))
    names = {}
    exec(snippets("python")[0], names)
    values = [names[name] for name in ("token", "older", "word", "other")]
    assert values == ["token two", "token one", "account word", "legacy word"]
    assert masking.redact(values) == ["***"] * 4
