"""One run of the real dag-processor, with the chart's settings and PostgreSQL, through a series of pushes."""

import json
import socket
import sys
import uuid
from textwrap import dedent
from types import SimpleNamespace

import pytest

from podyard.projects import files
from podyard.projects.images import BUILD_FILE
from tests.chart.rendering import environment, render
from tools.servers.postgres import query
from tools.servers.running import process
from tools.stack.shell import ROOT, wait_for

HEADER = """\
import ctypes, json, os, resource, signal, subprocess, sys, time
from airflow.providers.standard.operators.empty import EmptyOperator as Task
from airflow.sdk import DAG, Asset, Connection, Variable
from podyard import make_pipeline
from podyard.operators import CsvLoader
"""
# It needs 200 MiB more than the limit of this run, and no more, in case nothing stops it.
FILL_MEMORY = "import time; held = [b'x' * 2**20 for _ in range(1200)]; time.sleep(600)"

# An error must lead with the line that ends in `#! words`, and have those words in its first line.
FAULTY = {
    "shifts.py": 'with DAG("shifts"):\n    Task(task_id="a") >> "b"  #! AttributeError',
    "task_twice.py": 'with DAG("task_twice"):\n    Task(task_id="a")\n    Task(task_id="a")  #! DuplicateTaskIdFound',
    "option.py": """
        def pipeline(context):
            CsvLoader(task_id="a", path="a.csv", table="a", destination_conn_id="db", mode="apend")  #! mode
        make_pipeline(pipeline)
        """,
    "cron.py": 'DAG("good_cron", schedule="@daily")\nbad = DAG("bad_cron", schedule="0 25 * *")  #! DAG bad_cron is',
    "pipeline_cron.py": 'make_pipeline(lambda context: None, "0 25 * * *")  #! 0 25 * * *',
    "cycle.py": 'with DAG("cycle"):\n    (a := Task(task_id="a")) >> Task(task_id="b") >> a  #! Cycle detected',
    "syntax.py": "def f(:  #! SyntaxError",
    "chained.py": "try:\n    json.loads('')\nexcept ValueError:\n    raise KeyError('second')  #! KeyError: 'second'",
    "policy.py": "dag = DAG('sales__taken')  #! are that team's",
    "dag_twice.py": 'with DAG("again"):  #! DAG again twice\n    Task(task_id="a")\nwith DAG("again"):\n    pass',
    "unstorable_text.py": r"raise ValueError('a\0b\udc80' + 'c' * 50_000)  #! udc80",
    "memory_error.py": "bytearray(2**60)  #! MemoryError",
    "slow.py": "signal.setitimer(signal.ITIMER_REAL, 0.01); time.sleep(600)  #! AirflowTaskTimeout",
    "taken.py": 'dag = DAG("twice")  #! belongs to the team sales, which defined it in sales/main/first.py',
    "variable.py": 'Variable.get("in_vault")  #! in_vault',
    "default.py": 'Variable.get("in_vault", default="wrong")  #! in_vault',
    "connection.py": 'Connection.get("in_vault")  #! in_vault',
    "secret.py": 'make_pipeline(lambda context: context.secret("in_vault"))  #! in_vault',
    "leaks.py": 'raise ValueError(Connection.get("risk_connection").password)  #! ValueError: ***',
}
ENDING = {
    "fills_memory.py": FILL_MEMORY,
    "child_fills_memory.py": f"subprocess.run([sys.executable, '-c', {FILL_MEMORY!r}])",
    "exits.py": "os._exit(3)",
    "crashes.py": "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\nctypes.string_at(0)",
    "hangs.py": "time.sleep(600)",
    "unstorable_dag.py": 'dag = DAG("unstorable", description="a\\0b")',
}
REQUESTS = """
    from airflow.sdk.bases.xcom import BaseXCom
    from airflow.sdk.execution_time.comms import GetTICount
    from airflow.sdk.execution_time.task_runner import SUPERVISOR_COMMS
    from podyard import settings

    def attempt(request, *arguments, **options):
        try:
            return request(*arguments, **options)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    # The rest of this file sees an install without a secret store.
    os.environ["PODYARD_SETTINGS"] = json.dumps(json.loads(os.environ["PODYARD_SETTINGS"]) | {"secrets": {}})
    settings.current.cache_clear()
    owners, xcom = ("risk", "shared", "sales"), {"key": "return_value", "task_id": "a", "run_id": "run"}
    answers = {
        "variables": [attempt(Variable.get, f"{owner}_variable", "default") for owner in owners],
        "connections": [attempt(lambda: Connection.get(f"{owner}_connection").host) for owner in owners],
        "keys": attempt(lambda: list(Variable.keys())),
        "set": [attempt(Variable.set, key, "changed") for key in ("risk_new", "sales_variable")],
        "delete": attempt(Variable.delete, "sales_variable"),
        "xcoms": [attempt(BaseXCom.get_one, dag_id=dag_id, **xcom) for dag_id in ("requests", "twice")],
        "states": attempt(SUPERVISOR_COMMS.send, GetTICount(dag_id="twice")),
    }
    dag = DAG("requests", schedule=[Asset("defined")], description=json.dumps(answers))
"""
# The triggers record every write, so that a state that lasts only a moment is seen too.
SET_UP = """
DELETE FROM variable;
DELETE FROM connection;
CREATE TEMPORARY TABLE owner (name, team) AS VALUES ('sales', 'sales'), ('risk', 'risk'), ('shared', NULL);
INSERT INTO variable (key, val, is_encrypted, team_name) SELECT name || '_variable', name, false, team FROM owner;
INSERT INTO connection (conn_id, conn_type, host, password, is_encrypted, is_extra_encrypted, team_name)
    SELECT name || '_connection', 'generic', name, 'hush-1234', false, false, team FROM owner;
CREATE TABLE written (number serial, kind text, content jsonb);
CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO written (kind, content) VALUES (TG_TABLE_NAME, to_jsonb(NEW)); RETURN NULL; END';
CREATE TRIGGER record AFTER INSERT OR UPDATE ON dag FOR EACH ROW EXECUTE FUNCTION record();
CREATE TRIGGER record AFTER INSERT OR UPDATE ON import_error FOR EACH ROW EXECUTE FUNCTION record();
CREATE TRIGGER record AFTER INSERT ON dag_warning FOR EACH ROW EXECUTE FUNCTION record();
"""


def text_of(code):
    return HEADER + dedent(code).lstrip("\n")


def defining(*dag_ids):
    return "".join(f"{dag_id} = DAG({dag_id!r})\n" for dag_id in dag_ids)


class DagProcessor:
    """Files are named as in the folder `<team>/main/`."""

    def __init__(self, url, home):
        self.url, self.home, self.log = url, home, home / "dag-processor.log"

    def environment(self, vault_port):
        secrets = {"vault": {"url": f"http://127.0.0.1:{vault_port}"}}
        pods = render(teams=[{"name": "sales"}, {"name": "risk"}], secrets=secrets).pods()
        chart = environment(pods["yard-dag-processor"])
        assert chart["PODYARD_MEMORY_LIMIT_MI"]["resourceFieldRef"]["resource"] == "limits.memory"
        bundles = "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST"
        classpath = {"classpath": "tests.compat.stored_bundle.StoredBundle"}
        return {name: value for name, value in chart.items() if isinstance(value, str)} | {
            bundles: json.dumps([bundle | classpath for bundle in json.loads(chart[bundles])]),
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "500",
            "AIRFLOW__DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": "1",
            "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH": str(self.home / "bundles"),
            "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "500",
            "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "1",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": self.url.replace("postgresql:", "postgresql+psycopg:"),
            # A site may turn this cache on, and all teams' files then share it.
            "AIRFLOW__SECRETS__USE_CACHE": "True",
            "PODYARD_MEMORY_LIMIT_MI": "1000",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": str(ROOT),
        }

    def push(self, team, codes, until):
        """Replaces the team's files, and returns the first state for which `until` is true."""
        bundle = {f"{team}/main/{name}": files.File(text_of(code).encode()) for name, code in codes.items()}
        bundle[BUILD_FILE] = files.File(b"{}")
        folder, version = self.home / "pushed" / team, files.version_of(bundle)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / version).open("wb") as archive:
            files.pack(bundle, archive)
        (folder / "next").write_text(version)
        (folder / "next").replace(folder / "latest")

        def reached():
            assert self.process.poll() is None, self.log.read_text()[-5000:]
            return until(state := self.state(team)) and state

        return wait_for(f"the push of {sorted(codes)}; see {self.log}", reached, 600)

    def state(self, team):
        """The file of each active DAG, and each file's import error, at one moment."""
        statement = """
            SELECT (SELECT json_object_agg(dag_id, split_part(relative_fileloc, '/', 3)) FROM dag
                    WHERE bundle_name = %(team)s AND NOT is_stale),
                   (SELECT json_object_agg(split_part(filename, '/', 3), stacktrace) FROM import_error
                    WHERE bundle_name = %(team)s)"""
        [(dags, errors)] = query(self.url, statement, {"team": team})
        return SimpleNamespace(dags=dags or {}, errors=errors or {})

    def written(self, table):
        return [
            row for (row,) in query(self.url, "SELECT content FROM written WHERE kind = %s ORDER BY number", [table])
        ]

    def push_everything(self):
        first = "assert Variable.get('sales_variable') == 'sales'\n" + defining("twice")
        sales = {
            "first.py": first,
            "old.py": defining("renamed")
            + "Task(task_id='a', dag=renamed, outlets=[Asset('defined', extra={'of': 'sales'})])",
            "left.py": defining("moved", "to_the_right"),
            "right.py": defining("to_the_left"),
        }
        self.push("sales", sales, lambda now: now.dags.keys() >= {"twice", "renamed", "moved", "to_the_left"})
        risk = FAULTY | ENDING | {"requests.py": REQUESTS}
        self.risk = self.push("risk", risk, lambda now: {*now.errors, *now.dags.values()} >= risk.keys())

        sales = {
            "first.py": first,
            "second.py": defining("twice"),
            "new.py": defining("renamed"),
            # The sleep makes it likely that the new files of its DAGs are parsed first.
            "left.py": "time.sleep(1)\n" + defining("to_the_left"),
            "right.py": defining("to_the_right"),
            "target.py": defining("moved"),
        }
        moved = {"renamed": "new.py", "moved": "target.py", "to_the_left": "left.py", "to_the_right": "right.py"}
        self.duplicated = self.push("sales", sales, lambda now: now.errors and now.dags.items() >= moved.items())

        def second_says(words):
            return lambda now: words in now.errors.get("second.py", "")

        sales = {"first.py": first, "second.py": defining("twice")}
        self.first_broken = self.push("sales", sales | {"first.py": "1 / 0"}, second_says("has an import error"))
        self.first_mended = self.push("sales", sales, second_says("is also defined"))
        self.first_emptied = self.push("sales", sales | {"first.py": ""}, lambda now: not now.errors)


@pytest.fixture(scope="session")
def dag_processor(postgres, migrated, tmp_path_factory):
    """Has ended, and holds what the database showed after each push."""
    name = f"parsing_{uuid.uuid4().hex}"
    query(postgres.url(), f"CREATE DATABASE {name} TEMPLATE {migrated.url.rpartition('/')[2]}")
    run = DagProcessor(postgres.url(name), tmp_path_factory.mktemp("parsing"))
    query(run.url, SET_UP)
    with socket.create_server(("127.0.0.1", 0)) as run.vault:
        variables = migrated.environment | run.environment(run.vault.getsockname()[1])
        command = [sys.executable, "-m", "podyard.airflow_command", "dag-processor"]
        with process(command, run.log, lambda: True, env=variables, cwd=run.home) as run.process:
            run.push_everything()
        yield run
