"""Airflow's routes and permission checks against the rules between teams."""

import re
import subprocess
import sys
import uuid

from tests.api_server.api_surface import REVIEWED, surface


def test_airflow_offers_only_routes_inputs_and_checks_that_have_been_reviewed():
    """For each new line, check that it keeps teams apart and add a test. Then write the file again."""
    assert surface() == REVIEWED.read_text().splitlines()


def test_every_route_of_the_task_api_has_a_rule_and_a_tasks_ordinary_calls_pass_untouched():
    from podyard.api_server.teams.execution_api import middleware, refuse_unknown_route

    def rule(path, method):
        scope = {"type": "http", "method": method, "path": re.sub("{.*?}", str(uuid.uuid4()), path)}
        found, _ = middleware(print).rule_for(scope)
        return "open" if found is None else "unknown" if found is refuse_unknown_route else "guarded"

    routes = [tuple(line.split()[:2]) for line in surface() if line.startswith("/execution/")]
    rules = {route: rule(*route) for route in routes}
    assert len(rules) > 50
    assert [route for route, rule in rules.items() if rule == "unknown"] == []
    assert {rule for (path, _), rule in rules.items() if "{task_instance_id}" in path or "/xcoms/" in path} == {"open"}
    assert rules["/execution/variables/{variable_key}", "GET"] == "open"
    assert rules["/execution/connections/{connection_id}", "GET"] == "open"


def test_a_task_process_that_loads_the_plugin_does_not_import_the_middleware():
    middleware = {"starlette.routing", "podyard.api_server.teams.rules"}
    code = f"import sys, podyard.api_server.teams.plugin; print({middleware} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "set()"
