"""Tasks that return what each look-up gave, or what it raised."""

import asyncio
import base64
import traceback

import pydantic
from airflow.sdk import DAG, Connection, Variable, task
from airflow.sdk.log import mask_secret

from podyard.secrets import pipeline_settings, secret
from podyard.secrets.masking import redact


def attempt(read):
    try:
        return redact(read())
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def keep_exception(context):
    Variable.set("exception", "".join(traceback.format_exception(context["exception"])))


with DAG("reads"):

    @task
    def chain():
        print(base64.b64encode(Connection.get("in_database").password.encode()), secret("db_word"))
        for name in ("in_database", "everywhere"):
            Variable.set(name, "new")
        reads = {
            "store first": lambda: Variable.get("everywhere") == "from-the-store",
            "then the environment": lambda: Variable.get("in_environment"),
            "then the database": lambda: Variable.get("in_database"),
            "then the default": lambda: Variable.get("nowhere", "default"),
            "denied": lambda: Variable.get("vault:elsewhere", "default"),
            "database down": lambda: Variable.get("failing", "default"),
            "database refuses": lambda: Connection.get("theirs"),
            "malformed": lambda: Connection.get("malformed"),
            "absent connection": lambda: Connection.get("nowhere"),
            "absent secret": lambda: secret("nowhere"),
            "key": lambda: [secret("account#word") == "open-sesame", secret("account#word")],
            "missing key": lambda: secret("account#typo"),
            "settings": lambda: pipeline_settings("settings"),
            "no settings": lambda: pipeline_settings("nowhere"),
            "bad settings": lambda: pipeline_settings("everywhere"),
            "settings down": lambda: pipeline_settings("failing"),
            "async": lambda: asyncio.run(Connection.async_get("by_uri")).to_dict(prune_empty=True),
        }
        return {name: attempt(read) for name, read in reads.items()}

    @task
    def returns_own_secret():
        mask_secret("minted-in-the-task")
        return ["Bearer minted-in-the-task"]

    @task(email="team@company.example", email_on_failure=True, on_failure_callback=keep_exception)
    def unchangeable_exception():
        pydantic.TypeAdapter(int).validate_python(secret("db_word"))

    @task.bash
    def shell():
        return f"echo {Variable.get('short')}"

    @task
    def one_read():
        Variable.get("own_a")

    @task
    def one_shared_read():
        Variable.get("shared")

    @task
    def one_miss():
        Variable.get("nowhere", None)

    @task
    def many_reads():
        for _ in range(5):
            Variable.get("own_a"), Variable.get("shared"), Connection.get("own_b")

    chain(), returns_own_secret(), unchangeable_exception(), shell()
    one_read(), one_shared_read(), one_miss(), many_reads()
