"""What only the installed stack shows: refusals in an author's log, and logs from the hub behind team rights."""

import uuid
from datetime import UTC, datetime

import pytest

from tools.stack.airflow import Airflow, Run


@pytest.fixture(scope="module")
def run(stack):
    stack.airflow.http.delete("/variables/teams_theirs")
    stack.airflow.post("/variables", key="teams_theirs", value="kept", team_name="analytics")
    stack.airflow.wait_for_dag("teams_closed")
    return stack.run_dag("teams_reaches", expect="failed", logical_date=datetime.now(UTC).isoformat())


@pytest.fixture
def member(stack):
    """A user who is a member of machine_learning only."""
    name, password, users = f"member-{uuid.uuid4().hex[:8]}", uuid.uuid4().hex, f"{stack.url}/auth/fab/v1/users"
    user = {"username": name, "password": password, "email": f"{name}@example.com", "first_name": "A", "last_name": "B"}
    stack.airflow.post(users, **user, roles=[{"name": "machine_learning:editor"}])
    yield Airflow(stack.url, password, name)
    stack.airflow.http.delete(f"{users}/{name}")


@pytest.mark.parametrize(
    ("task", "remedy"),
    [
        ("trigger", "or the tag triggered-by:machine_learning"),
        ("watch", "or the tag watched-by:machine_learning"),
        ("overwrite", "Use a key such as machine_learning__teams_theirs"),
    ],
)
@pytest.mark.compat("api_auth", "ownership")
def test_a_refused_task_fails_with_the_remedy_in_its_log(run, task, remedy):
    assert run.states()[task] == "failed"
    assert remedy in run.log(task)


def test_the_other_team_is_untouched_and_the_tasks_own_variable_is_its_teams(stack, run):
    assert stack.airflow.get("/dags/teams_closed/dagRuns")["total_entries"] == 0
    assert stack.airflow.get("/variables/teams_theirs")["value"] == "kept"
    own = stack.airflow.get("/variables/teams_own")
    assert (own["value"], own["team_name"]) == (run.run_id, "machine_learning")


@pytest.mark.compat("fab")
def test_a_member_logs_in_with_a_password_and_sees_only_the_teams_dags_and_logs(stack, run, member, browser):
    with browser.new_context(base_url=stack.url) as context:
        context.set_default_timeout(180_000)
        page = context.new_page()
        page.goto("/auth/login/?next=/dags?name_pattern=teams_")
        page.fill("input[name=username]", member.username)
        page.fill("input[name=password]", member.password)
        page.press("input[name=password]", "Enter")
        page.wait_for_selector("text=teams_reaches")
        assert "teams_closed" not in page.inner_text("body")
    assert "belongs to analytics" in Run(member, run.dag_id, run.run_id).log("trigger")
    assert {dag["bundle_name"] for dag in member.dags()} == {"machine_learning"}
    assert member.http.post("/dags/teams_closed/dagRuns", json={"logical_date": None}).status_code == 403
