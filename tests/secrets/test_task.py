"""The back end and the masker inside real task processes."""

import base64
import json

import pytest

from tests.secrets import canaries
from tests.secrets.supervised import ROOT, TEAM, run_tasks, with_podyard

CANARY_DAG = ROOT / "tests/cluster/dags/data_engineering/canary/leaks.py"
READS_DAG = ROOT / "tests/secrets/dags/data_engineering/chain/reads.py"
SETTINGS = {"rows": 5, "table": "sales_2026", "token": "hidden-token", "url": "https://me:hidden-word@crm/x"}


@pytest.fixture(scope="module")
def canary(vault, tmp_path_factory):
    canaries.plant(vault.put)
    tasks = ["careless", "returns_secret"]
    return run_tasks(tmp_path_factory.mktemp("canary"), CANARY_DAG, "canary_leaks", tasks, with_podyard(vault))


@pytest.fixture(scope="module")
def reads(vault, tmp_path_factory):
    vault.put(f"variables/{TEAM}/everywhere", value="from-the-store")
    vault.put(f"variables/{TEAM}/account", user="etl", word="open-sesame")
    vault.put(f"variables/{TEAM}/settings", value=json.dumps(SETTINGS))
    vault.put(f"variables/{TEAM}/short", value="k9")
    vault.put(f"connections/{TEAM}/malformed", conn_uri="postgres://etl:hidden/word@host/db")
    vault.put(f"connections/{TEAM}/by_uri", conn_uri="postgres://etl:p%40ss@host:5432/db?sslmode=require&x=hidden-x")
    connection = dict.fromkeys(["host", "schema", "login", "port", "extra"]) | {"conn_id": "x", "conn_type": "http"}
    database = {
        f"variables/{name}": {"key": name, "value": "from-the-database"}
        for name in ("everywhere", "in_environment", "in_database")
    }
    database |= {
        "variables/db_word": {"key": "db_word", "value": "hidden-db-word"},
        "connections/in_database": connection | {"password": "hidden-db-password"},
        "connections/malformed": connection | {"password": "another"},
        "variables/failing": 500,
        "connections/theirs": 403,
    }
    environment = {f"AIRFLOW_VAR_{name}": "from-the-environment" for name in ("EVERYWHERE", "IN_ENVIRONMENT")}
    tasks = ["chain", "returns_own_secret", "unchangeable_exception", "shell"]
    folder = tmp_path_factory.mktemp("reads")
    return run_tasks(folder, READS_DAG, "reads", tasks, with_podyard(vault) | environment, database)


def test_the_search_finds_a_part_of_a_secret_in_any_encoding():
    part = canaries.MARKS[0].encode()
    spellings = [part.decode(), part.hex(), *(base64.b64encode(b"x" * n + part + b"end").decode() for n in range(3))]
    assert canaries.leaks("\n".join([*spellings, "nothing"])) == spellings


@pytest.mark.parametrize("place", ["task log", "pod log", "rendered fields", "callback", "failure mail"])
def test_no_canary_shows(canary, place):
    text = canary.places()[place]
    assert canaries.leaks(text) == []
    assert "***" in text


def test_what_is_not_secret_stays_readable(canary):
    log = canary.logs["careless"]
    assert "plain: db.company.example:5432/ledger require" in log
    assert "{'batch': 'weekly-totals', 'api_key': '***'}" in log
    assert "ValueError: Could not log in with ***" in canary.variables_set["canary_callback"]["val"]


def test_a_task_that_returns_a_secret_fails_and_stores_nothing(canary, reads):
    for outcome, task in ((canary, "returns_secret"), (reads, "returns_own_secret")):
        assert outcome.states[task] == "failed"
        assert task not in outcome.xcoms
        assert "The XCom 'return_value' holds a secret" in outcome.logs[task]


@pytest.mark.parametrize(
    ("read", "value"),
    [
        ("store first", True),
        ("then the environment", "from-the-environment"),
        ("then the database", "from-the-database"),
        ("then the default", "default"),
        ("key", [True, "***"]),
        ("settings", SETTINGS | {"token": "***", "url": "https://me:***@crm/x"}),
        ("no settings", None),
    ],
)
def test_sources_are_asked_in_order(reads, read, value):
    assert reads.xcoms["chain"][read] == value


@pytest.mark.parametrize(
    ("read", "said"),
    [
        ("denied", "LookupFailed: The variable 'vault:elsewhere': denied"),
        ("database down", "Airflow's database: unreachable"),
        ("settings down", "Airflow's database: unreachable"),
        ("database refuses", "Airflow's database: denied"),
        ("malformed", f"Vault connections/{TEAM}/malformed: found\n  its value: unusable: its URI is malformed"),
        ("absent connection", "isn't defined"),
        ("absent secret", "SecretAbsent: The variable 'nowhere': absent"),
        ("missing key", "no key 'typo', only ['user', 'word']"),
        ("bad settings", "not valid JSON"),
    ],
)
def test_only_an_absent_secret_falls_back_to_a_default(reads, read, said):
    assert said in reads.xcoms["chain"][read]


def test_the_log_names_the_paths_of_an_absent_connection(reads):
    assert f"Vault connections/{TEAM}/nowhere: absent" in reads.logs["chain"]


def test_setting_a_variable_warns_only_if_a_store_hides_it(reads):
    assert "The variable everywhere is defined in" in reads.logs["chain"]
    assert "The variable in_database is defined in" not in reads.logs["chain"]


def test_a_connection_read_by_a_coroutine_is_masked_too(reads):
    plain = {"conn_id": "by_uri", "conn_type": "postgres", "host": "host", "port": 5432, "schema": "db", "login": "etl"}
    assert reads.xcoms["chain"]["async"] == plain | {"password": "***", "extra": {"sslmode": "require", "x": "***"}}


def test_the_databases_secrets_are_masked_too(reads):
    everything = "".join([*reads.logs.values(), reads.pod_log, json.dumps([reads.xcoms, reads.variables_set])])
    assert "hidden" not in everything
    assert base64.b64encode(b"hidden-db-password").decode() not in everything


def test_an_exception_that_cannot_be_changed_is_masked_all_the_same(reads):
    for text in (reads.variables_set["exception"]["val"], *reads.mails):
        assert "validation error" in text
        assert "hidden" not in text
    assert len(reads.mails) == 1


def test_fields_that_are_stored_again_after_the_task_are_masked(reads):
    assert reads.rendered["shell"]["bash_command"] == "echo ***"
