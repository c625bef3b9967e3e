"""Deactivating a user ends their cookies and tokens for good."""

import re
import uuid

import httpx
import pytest


def set_active(server, admin, subject, is_active):
    """Submits the form under Security > Users."""
    user = "SELECT ab_user.id, role_id FROM ab_user JOIN ab_user_role ON user_id = ab_user.id WHERE username = %s"
    rows = server.sql(user, f"oidc:{subject}")
    url = f"/auth/users/edit/{rows[0][0]}"
    form = {
        "csrf_token": re.search(r'name="csrf_token"[^>]* value="(.*?)"', admin.get(url).text)[1],
        "first_name": "A",
        "last_name": uuid.uuid4().hex,
        "username": f"oidc:{subject}",
        "email": f"{subject}@example.com",
        "roles": [role for _, role in rows],
    }
    admin.post(url, data=form | ({"active": "y"} if is_active else {}))
    saved = server.sql("SELECT active, last_name FROM ab_user WHERE id = %s", rows[0][0])
    assert saved == [(is_active, form["last_name"])]


@pytest.fixture(scope="module")
def admin(server):
    return server.log_in(uuid.uuid4().hex, "platform")


def what_works(server, cookies, token):
    """Tries each credential by itself, in a new client that keeps nothing."""

    def with_cookie(name, path, method="GET", **more):
        return server.http("").request(method, path, headers={"Cookie": f"{name}={cookies[name]}"}, **more)

    answers = {
        "cookie": with_cookie("_token", "/api/v2/dags").is_success,
        "token": server.http("/api/v2", token).get("/dags").is_success,
        "new token": with_cookie("_token", "/ui/auth/token", "POST", json={"token_type": "api"}).is_success,
        "session": "_token" in with_cookie("session", "/auth/").cookies,
    }
    return {name for name, works in answers.items() if works}


def credentials(client: httpx.Client):
    return dict(client.cookies), client.post("/ui/auth/token", json={"token_type": "api"}).json()["access_token"]


@pytest.mark.parametrize("deactivate_in", ["the UI", "SQL"])
def test_no_credential_from_before_a_deactivation_works_after_the_user_is_activated(server, admin, deactivate_in):
    subject, everything = uuid.uuid4().hex, {"cookie", "token", "new token", "session"}
    old = credentials(server.log_in(subject, "airflow-sales-viewer"))
    set_active(server, admin, subject, True)
    assert what_works(server, *old) == everything
    if deactivate_in == "SQL":
        server.sql("UPDATE ab_user SET active = false WHERE username = %s", f"oidc:{subject}")
    else:
        set_active(server, admin, subject, False)
        assert not server.http("/api/v2", old[1]).get("/dags").is_success
    set_active(server, admin, subject, True)
    assert what_works(server, *old) == set()
    assert what_works(server, *credentials(server.log_in(subject, "airflow-sales-viewer"))) == everything
