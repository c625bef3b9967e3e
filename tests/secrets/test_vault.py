import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote

import pytest

from podyard.secrets import errors, policy
from podyard.secrets import vault as vault_module
from podyard.secrets.lookup import Lookup
from podyard.settings import Settings
from tools.servers.running import free_port, web_server

TEAM = "data_engineering"
LOGIN = "auth/approle/login"


def values(server, *, retry=0, cache=30, **vault):
    defaults = {"url": server.url, "caCert": server.ca_file.read_text(), "auth": "approle"}
    return {"secrets": {"vault": defaults | vault, "retrySeconds": retry, "cacheSeconds": cache}}


@pytest.fixture
def lookup(vault, monkeypatch):
    def make(role=f"podyard-{TEAM}", **options):
        for name, value in vault.approle(role).items():
            monkeypatch.setenv(name, value)
        return Lookup(Settings.model_validate(values(vault, **options)), TEAM)

    return make


def extra_role(vault, name, **options):
    vault.root.write_data(f"auth/approle/role/{name}", data={"token_policies": f"podyard-{TEAM}", **options})
    return name


def answering(status, body, seen=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if seen is not None:
                seen.append(self.headers["X-Vault-Namespace"])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    return web_server(Handler, "127.0.0.1", 0)


def test_a_teams_own_secret_comes_before_the_shared_one(vault, lookup):
    vault.put(f"variables/{TEAM}/both", value="own")
    vault.put("variables/both", value="shared")
    vault.put("variables/common", value="shared")
    found = lookup()
    assert [found.find("variable", name).value for name in ("both", "common")] == ["own", "shared"]


@pytest.mark.parametrize(
    ("kind", "fields", "text"),
    [
        ("connection", {"conn_uri": "postgres://u:p@h/d"}, "postgres://u:p@h/d"),
        ("connection", {"conn_type": "http", "port": 1}, '{"conn_type": "http", "port": 1}'),
        ("variable", {"value": 'П@/"\\\n'}, 'П@/"\\\n'),
        ("variable", {"value": ""}, ""),
        ("variable", {"value": {"rows": 5}}, '{"rows": 5}'),
        ("variable", {"rows": 5}, '{"rows": 5}'),
    ],
)
def test_the_stock_layouts_are_read(vault, lookup, kind, fields, text):
    vault.put(f"{kind}s/{TEAM}/layout", **fields)
    assert lookup().find(kind, "layout").value == text


@pytest.mark.parametrize("name", ["with space", "кириллица", "a?version=1", "a#b", "100%2F", "nested/deep", "me@x.org"])
def test_a_name_cannot_alter_the_request_path(vault, lookup, name):
    vault.put(quote(f"variables/{TEAM}/{name}"), value=name)
    assert lookup().find("variable", name).value == name


def test_vault_keeps_a_team_from_anothers_secret(vault, lookup):
    vault.put("variables/analytics/theirs", value="not yours")
    found = lookup()
    assert found.find("variable", "theirs").value is None
    assert found.find("variable", "analytics/theirs").value is None
    with pytest.raises(errors.SecretDenied, match=r"Vault variables/analytics/theirs: denied: .*permission denied"):
        found.find("variable", "vault:variables/analytics/theirs")
    with pytest.raises(errors.SecretUnusable, match=r"`\.\.`"):
        found.find("variable", "../analytics/theirs")


def test_claiming_to_be_another_team_gains_nothing(vault, lookup):
    vault.put(f"variables/{TEAM}/ours", value="not theirs")
    with pytest.raises(errors.SecretDenied):
        lookup(role="podyard-analytics").find("variable", "ours")


def test_an_absent_secret_lists_every_path(lookup):
    search = lookup().find("connection", "nothing")
    assert search.tried == (f"Vault connections/{TEAM}/nothing: absent", "Vault connections/nothing: absent")


def test_a_deleted_secret_is_absent(vault, lookup):
    vault.put(f"variables/{TEAM}/gone", value="old")
    vault.root.secrets.kv.v2.delete_latest_version_of_secret(f"variables/{TEAM}/gone")
    assert lookup().find("variable", "gone").value is None


def test_a_pinned_version_is_never_taken_from_another_secret(vault, lookup):
    vault.put(f"variables/{TEAM}/pinned", value="own 1")
    vault.put(f"variables/{TEAM}/pinned", value="own 2")
    for number in (1, 2, 3):
        vault.put("variables/pinned", value=f"shared {number}")
    found = lookup()
    assert found.find("variable", "pinned@1").value == "own 1"
    with pytest.raises(errors.SecretUnusable, match="no version 3"):
        found.find("variable", "pinned@3")


def test_kv_1_is_read_with_its_own_policy(vault, lookup):
    options = {"mount": "old", "kvVersion": 1}
    vault.apply(policy.script(Settings.model_validate(values(vault, **options) | {"release": "v1"})))
    vault.root.write_data(f"old/variables/{TEAM}/key", data={"value": "from KV 1"})
    found = lookup(role=f"v1-{TEAM}", **options)
    assert found.find("variable", "key").value == "from KV 1"
    assert found.find("variable", "other").value is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"mount": "old"}, "not a KV 2 engine"), ({"kvVersion": 1}, "versioned K/V"), ({"mount": "typo"}, "no handler")],
)
def test_a_wrong_mount_is_not_mistaken_for_an_absent_secret(vault, lookup, monkeypatch, options, cause):
    monkeypatch.setenv("VAULT_TOKEN", vault.root.token)
    with pytest.raises(errors.SecretUnusable, match=cause):
        lookup(**options).find("variable", "key")


def test_the_policy_script_refuses_a_wrong_kv_version_so_that_a_miss_needs_no_check(vault, lookup):
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        vault.apply(policy.script(Settings.model_validate(values(vault, mount="old"))))
    assert "old/ is not a KV 2 engine" in refusal.value.stderr
    found = lookup()
    with vault.recording() as requests:
        found.find("variable", "nothing")
    assert requests == [LOGIN, f"secret/data/variables/{TEAM}/nothing", "secret/data/variables/nothing"]


def test_absence_is_confirmed_under_a_sites_own_policy_too(vault, lookup):
    vault.root.sys.create_or_update_policy("own", 'path "secret/data/variables/*" { capabilities = ["read"] }')
    found = lookup(role=extra_role(vault, "own", token_policies="own", token_type="batch"))
    assert found.find("variable", "nothing").value is None


def test_a_laptop_uses_the_token_of_vault_login(vault, lookup, tmp_path):
    vault.put("variables/laptop", value="found")
    with pytest.raises(errors.SecretDenied, match="VAULT_TOKEN"):
        lookup(auth="kubernetes").find("variable", "laptop")
    (tmp_path / ".vault-token").write_text(vault.root.token + "\n")
    assert lookup(auth="kubernetes").find("variable", "laptop").value == "found"


def test_a_mounted_approle_comes_before_the_environments(vault, lookup, tmp_path, monkeypatch):
    vault.put("variables/mounted", value="found")
    role = vault.approle(f"podyard-{TEAM}")
    (tmp_path / "role-id").write_text(role["VAULT_ROLE_ID"] + "\n")
    (tmp_path / "secret-id").write_text(role["VAULT_SECRET_ID"] + "\n")
    monkeypatch.setattr(vault_module, "MOUNTED_CREDENTIALS", tmp_path)
    assert lookup(role="podyard-analytics").find("variable", "mounted").value == "found"


def test_a_refused_login_is_named(lookup, monkeypatch):
    found = lookup()
    monkeypatch.setenv("VAULT_SECRET_ID", "wrong-secret-id")
    with pytest.raises(errors.SecretDenied, match=f"the login as an AppRole at {LOGIN}") as refusal:
        found.find("variable", "key")
    assert "wrong-secret-id" not in str(refusal.value)


@pytest.mark.parametrize(("certificate", "cause"), [("", "is not trusted"), ("nonsense", "not a PEM certificate")])
def test_an_unknown_authority_is_refused(lookup, certificate, cause):
    with pytest.raises(errors.SecretUnusable, match=cause):
        lookup(caCert=certificate).find("variable", "key")


def test_a_sealed_vault_fails_closed_and_is_waited_for(vault, lookup):
    vault.put("variables/behind_seal", value="found")
    hasty, patient = lookup(), lookup(retry=200)
    vault.root.sys.seal()
    opening = threading.Timer(0.3, vault.unseal)
    try:
        with pytest.raises(errors.StoreSealed, match=f"Vault variables/{TEAM}/behind_seal: sealed"):
            hasty.find("variable", "behind_seal")
    finally:
        opening.start()
    assert patient.find("variable", "behind_seal").value == "found"
    opening.join()
    assert hasty.find("variable", "behind_seal").value == "found", "a failure must not be cached"


def test_an_unreachable_vault_is_given_up_on(lookup):
    with pytest.raises(errors.StoreUnreachable, match=r"unreachable: http://127\.0\.0\.1:\d+ gave no answer"):
        lookup(url=f"http://127.0.0.1:{free_port()}", retry=0.5).find("variable", "key")


def test_a_rate_limit_is_named(vault, lookup):
    found = lookup()
    vault.root.write_data("sys/quotas/rate-limit/tight", data={"path": "secret/", "rate": 1, "interval": "1h"})
    try:
        with pytest.raises(errors.StoreRateLimited, match="rate limit quota exceeded"):
            found.find("variable", "key")
    finally:
        vault.root.delete("sys/quotas/rate-limit/tight")


@pytest.mark.parametrize(("status", "body"), [(404, "<h1>Not Found</h1>"), (404, "{}"), (200, "<h1>Sign in</h1>")])
def test_a_proxys_page_is_not_mistaken_for_an_absent_secret(lookup, monkeypatch, status, body):
    monkeypatch.setenv("VAULT_TOKEN", "any")
    with answering(status, body) as url, pytest.raises(errors.SecretUnusable, match="is not Vault's"):
        lookup(url=url).find("variable", "key")


def test_the_namespace_goes_with_the_login_and_each_read(lookup):
    """Namespaces need Vault Enterprise, so this sees only the header."""
    seen, reply = [], {"auth": {"client_token": "t", "token_type": "batch"}, "data": {"data": {"value": "found"}}}
    with answering(200, json.dumps(reply), seen) as url:
        assert lookup(url=url, namespace="data/prod").find("variable", "key").value == "found"
    assert seen == ["data/prod", "data/prod"]


def test_a_token_that_ends_mid_task_is_replaced_once(vault, lookup):
    vault.put(f"variables/{TEAM}/long_task", value="found")
    found, before = lookup(role=extra_role(vault, "stored"), cache=0), vault.stored_tokens()
    found.find("variable", "long_task")
    (token,) = vault.stored_tokens() - before
    vault.root.auth.token.revoke_accessor(token)
    with vault.recording() as requests:
        assert [found.find("variable", "long_task").value for _ in range(3)] == ["found"] * 3
    assert requests.count(LOGIN) == 1


def test_a_batch_token_that_expires_is_replaced(vault, lookup):
    vault.put(f"variables/{TEAM}/long_task", value="found")
    found = lookup(role=extra_role(vault, "brief", token_type="batch", token_ttl="3s"), cache=0)
    found.find("variable", "long_task")
    time.sleep(3.1)
    assert found.find("variable", "long_task").value == "found"


def test_threads_and_denials_share_one_login_and_one_read(vault, lookup):
    vault.put(f"variables/{TEAM}/popular", value="found")
    found = lookup()
    with vault.recording() as requests:
        with ThreadPoolExecutor(8) as pool:
            assert {*pool.map(lambda _: found.find("variable", "popular").value, range(8))} == {"found"}
        with pytest.raises(errors.SecretDenied):
            found.find("variable", "vault:elsewhere")
    assert requests.count(LOGIN) == requests.count(f"secret/data/variables/{TEAM}/popular") == 1


def test_hits_and_misses_are_cached_until_the_cache_ends(vault, lookup, monkeypatch):
    vault.put(f"variables/{TEAM}/rotated", value="old")
    found, names = lookup(cache=1000), ("rotated", "added")
    assert [found.find("variable", name).value for name in names] == ["old", None]
    for name in names:
        vault.put(f"variables/{TEAM}/{name}", value="new")
    assert [found.find("variable", name).value for name in names] == ["old", None]
    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 1001)
    assert [found.find("variable", name).value for name in names] == ["new", "new"]


@pytest.mark.parametrize("stored_tokens", [False, True])
def test_a_process_leaves_no_token_and_loads_only_what_it_uses(vault, stored_tokens):
    program = """
import sys
from podyard.secrets.lookup import own_lookup
lookup = own_lookup()
assert "hvac" not in sys.modules
lookup.find("variable", "key")
assert not {"grpc", "airflow"} & sys.modules.keys()
"""
    role = vault.approle(extra_role(vault, "stored") if stored_tokens else f"podyard-{TEAM}")
    environment = role | {"PODYARD_SETTINGS": json.dumps(values(vault)), "PODYARD_TEAM": TEAM}
    before = vault.stored_tokens()
    with vault.recording() as requests:
        subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=120)
    assert vault.stored_tokens() <= before
    assert ("auth/token/revoke-self" in requests) == stored_tokens
