"""Lists what Airflow's API server offers. Run it with `python -m tests.api_server.api_surface` to print the list.

`reviewed_api.txt` holds the list as it was when the rules between teams were last checked against it.
"""

import inspect
import warnings
from pathlib import Path

REVIEWED = Path(__file__).with_name("reviewed_api.txt")


def _fields(schema, components):
    if "$ref" in schema:
        return set(components[schema["$ref"].rpartition("/")[2]].get("properties", ()))
    options = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *filter(None, [schema.get("items")])]
    return {field for option in options for field in _fields(option, components)}


def _routes(router):
    """Also lists the routes that the OpenAPI document hides, such as those of the UI."""
    from fastapi.routing import iter_route_contexts

    return [(route.path_format, method) for route in iter_route_contexts(router.routes) for method in route.methods]


def _inputs(router):
    """Returns the names of the query parameters and body fields of each route."""
    from fastapi.openapi.utils import get_openapi

    with warnings.catch_warnings(action="ignore"):
        spec = get_openapi(title="task API", version="1", routes=router.routes)
    inputs = {}
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            query = {each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"}
            bodies = operation.get("requestBody", {}).get("content", {}).values()
            body = {field for each in bodies for field in _fields(each["schema"], spec["components"]["schemas"])}
            inputs[path, method.upper()] = sorted(query | body)
    return inputs


def surface():
    from airflow.api_fastapi.auth.managers.base_auth_manager import BaseAuthManager
    from airflow.api_fastapi.auth.managers.models.resource_details import AccessView
    from airflow.api_fastapi.core_api.routes.public import public_router
    from airflow.api_fastapi.core_api.routes.ui import ui_router
    from airflow.api_fastapi.execution_api.routes import execution_api_router

    inputs = _inputs(execution_api_router)
    lines = ["/execution" + " ".join([*route, *inputs.get(route, ())]) for route in _routes(execution_api_router)]
    lines += [" ".join(route) for router in (public_router, ui_router) for route in _routes(router)]
    lines += [f"AccessView.{view.name}" for view in AccessView]
    for name, method in inspect.getmembers(BaseAuthManager, inspect.isfunction):
        if "authorize" in name and not name.startswith("_"):
            lines.append(" ".join([f"BaseAuthManager.{name}", *list(inspect.signature(method).parameters)[1:]]))
    return sorted(set(lines))


if __name__ == "__main__":
    print(*surface(), sep="\n")
