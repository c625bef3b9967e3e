"""Counts leaks and requests to Vault, for Podyard and the stock back end. The counts do not depend on the machine."""

import tempfile
from pathlib import Path

from tests.secrets import canaries
from tests.secrets.supervised import ROOT, TEAM, run_tasks, with_podyard, with_stock
from tools.servers import vault as vault_server

CANARY_DAG = ROOT / "tests/cluster/dags/data_engineering/canary/leaks.py"
READS_DAG = ROOT / "tests/secrets/dags/data_engineering/chain/reads.py"
# Podyard's policy and listener come with the package, and the stock run must do without them.
STOCK_SETTINGS = """
import airflow.settings

policies = airflow.settings.get_policy_plugin_manager()
policies.unregister(name="podyard")
"""
READS = {
    "one_read": "one of the team's secrets, once",
    "one_shared_read": "one shared secret, once",
    "one_miss": "an absent secret, once",
    "many_reads": "three secrets, five times each",
}


def count(vault, folder, environment):
    outcome = run_tasks(folder, CANARY_DAG, "canary_leaks", ["careless", "returns_secret"], environment)
    counts = {f"Leaks: {place}": len(canaries.leaks(text)) for place, text in outcome.places().items()}
    tokens = vault.stored_tokens()
    for task, title in READS.items():
        with vault.recording() as requests:
            assert run_tasks(folder, READS_DAG, "reads", [task], environment).states == {task: "success"}
        counts[f"Requests: {title}"] = len(requests)
    return counts | {"Tokens left in Vault by those four tasks": len(vault.stored_tokens() - tokens)}


def main():
    from podyard.secrets import policy
    from podyard.settings import Settings

    with tempfile.TemporaryDirectory() as name, vault_server.serve(folder := Path(name)) as vault:
        vault.apply(policy.script(Settings(secrets={"vault": {"url": vault.url, "auth": "approle"}})))
        canaries.plant(vault.put)
        vault.put(f"variables/{TEAM}/own_a", value="first value")
        vault.put(f"connections/{TEAM}/own_b", conn_uri="http://me:second-value@host")
        vault.put("variables/shared", value="third value")
        (folder / "podyard").mkdir()
        podyard = count(vault, folder / "podyard", with_podyard(vault))
        (folder / "stock/config").mkdir(parents=True)
        (folder / "stock/config/airflow_local_settings.py").write_text(STOCK_SETTINGS)
        vault.root.write_data(f"auth/approle/role/podyard-{TEAM}", data={"token_type": "default"})
        stock = count(vault, folder / "stock", with_stock(vault))
    print("| | Stock | Podyard |\n|---|---|---|")
    for row, value in podyard.items():
        print(f"| {row} | {stock[row]} | {value} |")


if __name__ == "__main__":
    main()
