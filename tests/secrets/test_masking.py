import base64
import html
import json
import random
import shlex
import traceback
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from podyard.secrets import guards
from podyard.secrets.errors import SecretLeak, SecretUnusable
from podyard.secrets.masking import holds_secret, mask, redact, redact_event
from tests.secrets.canaries import MARKS, leaks

ENCODINGS = [
    str,
    repr,
    quote,
    quote_plus,
    json.dumps,
    html.escape,
    shlex.quote,
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: repr(text.encode()),
    lambda text: text.encode().hex(),
    lambda text: base64.b64encode(text.encode()).decode(),
    lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
]
AWKWARD = st.text("@/\"\\'<&+% \n\r\tяÆ😀a=", max_size=6)

pytestmark = pytest.mark.usefixtures("airflows_masker")


@given(middle=AWKWARD, end=AWKWARD, before=AWKWARD, after=AWKWARD)
@settings(max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
def test_a_secret_is_hidden_in_any_encoding_and_any_surroundings(airflows_masker, middle, end, before, after):
    airflows_masker.forget()
    secret = MARKS[0] + middle + MARKS[1] + end
    mask(secret)
    for encode in ENCODINGS:
        text = encode(before + secret + after)
        assert leaks(text) and holds_secret(text)
        assert leaks(redact(text)) == leaks(airflows_masker.redact(text)) == []


@pytest.mark.parametrize("longer_first", [False, True])
def test_secrets_that_share_a_prefix_are_masked_whole(airflows_masker, longer_first):
    family = [MARKS[0], MARKS[0] + "9", MARKS[0] + MARKS[1], MARKS[0] + MARKS[1] + MARKS[2], MARKS[1][:6]]
    for secret in reversed(family) if longer_first else family:
        mask(secret)
    for secret in family:
        after_airflow = airflows_masker.redact(f"<{secret}>")
        assert redact(f"<{secret}>") == "<***>"
        assert redact_event(None, "info", {"event": after_airflow})["event"].replace("*", "") == "<>"


def test_a_long_key_is_hidden_line_by_line_and_as_wrapped_base64():
    key = f"-----BEGIN KEY-----\n{base64.encodebytes(random.Random(1).randbytes(1200)).decode()}-----END KEY-----\n"
    mask(key)
    for text in (key, base64.encodebytes(key.encode()).decode(), json.dumps(key), quote(key, safe="")):
        for line in text.splitlines():
            assert max(map(len, redact(line).split("***"))) <= 4


@pytest.mark.parametrize("before", range(30, 60, 2))
def test_base64_is_hidden_wherever_its_lines_break(before):
    mask(MARKS[0] + MARKS[1])
    wrapped = base64.encodebytes(f"{'x' * before}{MARKS[0]}{MARKS[1]} and more".encode()).decode()
    assert holds_secret(wrapped)
    assert leaks("".join(map(redact, wrapped.splitlines()))) == []


def test_a_short_secret_is_hidden_as_a_word_and_spoils_no_timestamp():
    mask("01", "true")
    event = {"timestamp": "2027-01-02", "event": "pin=01, run 2012 is true"}
    assert redact_event(None, "info", event) == {"timestamp": "2027-01-02", "event": "pin=***, run 2012 is true"}


def test_keys_bytes_numbers_and_objects_are_hidden():
    mask("open-sesame", "48211937")
    value = {"open-sesame": (b"open-sesame", 48211937, 12, None, SimpleNamespace(word="open-sesame"))}
    assert redact(value) == {"***": ("b'***'", "***", 12, None, "namespace(word='***')")}


def test_a_log_field_that_holds_itself_fails_no_task():
    mask("open-sesame")
    loop = ["open-sesame"]
    loop.append(loop)
    assert redact_event(None, "info", {"event": "e", "loop": loop}) == {"event": "e", "loop": "***"}


@pytest.mark.parametrize(
    ("value", "refused"),
    [("postgresql://h/load_postgres postgresql", False), ("id-a12345f", False), ("u:postgres@h", True), ("1234", True)],
)
def test_a_weak_secret_fails_a_task_only_as_a_whole_word(value, refused):
    mask("postgres", "1234")
    assert holds_secret({"result": [value]}) == refused


def test_an_operator_may_store_its_pods_namespace_whatever_it_spells():
    from airflow.sdk.exceptions import AirflowFailException

    from podyard.secrets.xcom import SecretFreeXCom

    mask("prod")
    assert SecretFreeXCom.store_value(None, "pod_namespace", "prod-sales") == "prod-sales"
    with pytest.raises(AirflowFailException):
        SecretFreeXCom.store_value(None, "return_value", "prod-sales")


def test_an_exception_keeps_its_type_and_loses_its_secret():
    mask(MARKS[0])
    inner = FileNotFoundError(2, "No such file", MARKS[0])
    inner.add_note(f"with {MARKS[0]}")
    group = ExceptionGroup("several", [inner, KeyError(MARKS[0])])
    error = ValueError({"reply": MARKS[0].encode()})
    error.__cause__, inner.__context__ = group, error
    task, context = SimpleNamespace(on_failure_callback=print, on_retry_callback=[]), {"exception": error}
    guards.guard_callbacks(task)
    guards.guard_callbacks(task)
    first, second = task.on_failure_callback
    first(context)
    assert (context["exception"], second, task.on_retry_callback) == (error, print, [])
    assert leaks("".join(traceback.format_exception(error))) == []


def test_a_pod_whose_spec_holds_a_secret_is_refused():
    from kubernetes import client as k8s

    def pod(annotation="", **container):
        metadata = k8s.V1ObjectMeta(labels={"dag_id": "secret"}, annotations={"note": annotation})
        return k8s.V1Pod(metadata=metadata, spec=k8s.V1PodSpec(containers=[k8s.V1Container(name="a", **container)]))

    mask(MARKS[0], "secret")
    guards.refuse_secret_in_pod(pod(args=["--plain"]))
    for place, leaky in {
        "variable WORD": pod(env=[k8s.V1EnvVar(name="WORD", value=f"Bearer {MARKS[0]}")]),
        "command": pod(args=[base64.b64encode(f"me:{MARKS[0]}".encode()).decode()]),
        "annotation note": pod(MARKS[0]),
    }.items():
        with pytest.raises(SecretLeak, match=f"The pod's {place} holds a secret"):
            guards.refuse_secret_in_pod(leaky)


def test_a_connections_address_and_options_are_plain_and_the_rest_is_secret():
    from podyard.secrets.connections import parse_connection
    from podyard.secrets.origin import connection_secrets

    key = json.dumps({"type": "service_account", "project_id": "acme-prod", "private_key": "hidden-1"})
    extra = {
        "region_name": "eu-west-1",
        "retries": 10,
        "keyfile_dict": key,
        "x": ["hidden-2"],
        "token_type": "hidden-3",
    }
    fields = {"host": "https://me:hidden-4@crm", "login": "hidden-5" + "0" * 20, "schema": "sales", "extra": extra}
    mask(*connection_secrets(parse_connection("crm", "\ufeff" + json.dumps(fields, indent=2) + "\n")))
    plain = "https://crm/sales eu-west-1 acme-prod service_account 10"
    assert redact(plain) == plain
    assert {redact(secret) for secret in (*(f"hidden-{n}" for n in range(1, 5)), fields["login"])} == {"***"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hidden-password", "neither a JSON object nor a URI"),
        ("", "neither a JSON object nor a URI"),
        ("postgres://etl:123/hidden@host/db", "percent-encode"),
        ("postgres://etl:/hidden@host/db", "percent-encode"),
        ("postgres://etl:#hidden@host/db", "percent-encode"),
        ("postgres://etl:12?hidden@host/db", "percent-encode"),
        ("postgres://etl:hidden?x@host/db", "percent-encode"),
        ('{"password": "hidden}', "not valid JSON"),
        ('{"username": "etl", "password": "hidden"}', r"the keys \['username'\]"),
        ('{"port": "hidden"}', "port is not a number"),
    ],
)
def test_a_malformed_connection_is_refused_without_being_quoted(text, cause):
    from podyard.secrets.connections import parse_connection

    with pytest.raises(SecretUnusable, match=cause) as refusal:
        parse_connection("crm", text)
    assert "hidden" not in "".join(traceback.format_exception_only(refusal.value))


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://etl:p%2F%40@host:5432/db?sslmode=require",
        "postgres://etl:p@ss@host/db",
        "http://https://etl:word@host:8443/path",
        "smtp://host:25?from_email=me@company.example",
        "imap://etl:word@host/me@company.example",
        "google-cloud-platform://",
        "sqlite:////data/me@host.db",
    ],
)
def test_a_valid_uri_is_read_as_airflow_reads_it(uri):
    from airflow.sdk import Connection

    from podyard.secrets.connections import parse_connection

    assert parse_connection("crm", uri + "\n") == Connection.from_uri(uri, "crm")
