"""Set Vault up as docs/secrets.md tells an operator to, and fill it with the reference DAGs' connections."""

import json
import os
import sys
from pathlib import Path

import hvac

from tools.servers import rest
from tools.stack.demo.services import host
from tools.stack.shell import fingerprint, run
from tools.stack.tools import program


def connections(passwords: dict[str, str]) -> dict[str, dict]:
    """Returns each connection's fields by its path under `connections/`. A path without a team is shared."""

    def login(kind: str, service: str, user: str, **fields: object) -> dict:
        return {"conn_type": kind, "host": host(service), "login": user, "password": passwords[service], **fields}

    warehouse = login("postgres", "warehouse", "warehouse", port=5432, schema="warehouse")
    ca = json.dumps({"ca": passwords["tls.crt"]})
    plain_smtp = json.dumps({"disable_tls": True, "disable_ssl": True, "from_email": "airflow@company.example"})
    return {
        "data_engineering/warehouse": warehouse,
        "analytics/warehouse": warehouse,
        "machine_learning/warehouse": warehouse,
        "data_engineering/fileshare": login("samba", "fileshare", "loader", schema="files"),
        "data_engineering/mailbox": login("imap", "mailbox", "loader", port=993, extra=ca),
        "data_engineering/rates_api": {"conn_type": "http", "host": f"http://{host('rates')}", "password": rest.TOKEN},
        "smtp_default": {"conn_type": "smtp", "host": host("smtp"), "port": 25, "extra": plain_smtp},
    }


def flags_url(passwords: dict[str, str]) -> str:
    return f"smb://loader:{passwords['fileshare']}@{host('fileshare')}/files/flags"


def fill(vault: hvac.Client, passwords: dict[str, str], values: list[Path], release: str, namespace: str) -> None:
    podyard = Path(sys.executable).with_name("podyard")
    files = [word for file in values for word in ("-f", file)]
    policy = run(podyard, "secrets", "policy", *files, "--release", release, "--namespace", namespace)
    wanted = {f"connections/{name}": fields for name, fields in connections(passwords).items()}
    wanted["variables/flags_url"] = {"value": flags_url(passwords)}
    # The script takes seconds under emulation, so a marker in Vault records that it has run with these inputs.
    done = f"cubbyhole/filled-{fingerprint(policy + json.dumps(wanted))}"
    if vault.read(done):
        return
    if "kubernetes/" not in vault.sys.list_auth_methods():
        vault.sys.enable_auth_method("kubernetes")
    vault.write_data("auth/kubernetes/config", data={"kubernetes_host": "https://kubernetes.default.svc"})
    path = os.pathsep.join([str(program("vault").parent), os.defpath])
    run("sh", input=policy, env={"PATH": path, "VAULT_ADDR": vault.url, "VAULT_TOKEN": vault.token})
    for name, fields in wanted.items():
        vault.secrets.kv.v2.create_or_update_secret(name, fields)
    vault.write_data(done, data={"done": True})
